"""Run the HMM for the haplotypes of one window: choose donors, decode, and gather the evidence at every row."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from csdtools._core.hmm import dosages, haploid
from csdtools._core.pbwt.donors import DonorChooser, MatchIndex
from csdtools.base.threads import Workers, per_thread
from csdtools.data.arrays import WORD, Bool, Float32, Float64, Int32, Int64, UInt8, unpack_words
from csdtools.data.bits import count_by_row
from csdtools.data.haplotypes import Haplotypes
from csdtools.methods.impute.markers import WindowMarkers
from csdtools.model.chain import EMPTY_SLOT, REST, UNKNOWN, Chain, emissions, join_markers
from csdtools.model.times import TimeGrid

# Intervals are narrow where absorption is recent, which decides whether a rare allele is shared. More add nothing.
GRID = TimeGrid.from_quantiles([0.15, 0.6])
_AGES = np.linspace(0, 1, len(GRID.starts), dtype=np.float32)
_LEAST_RECOMBINATION = 1e-7  # A path must exist even when donors change between markers at one position.
_PASSED_OVER = 0.5  # Haplotypes without a slot were passed over for matching badly, so they fit worse than chance.
_BATCHES_PER_THREAD = 12
_LARGEST_BATCH = 16
_STEP = 8  # The PBWT sorts this many markers at once.
_DIFFERENCES = 1.5  # Two haplotypes differ at about so many markers between one thorough step and the next.


@dataclass(frozen=True)
class ImputationRates:
    generations: float  # This is the mean absorption time.
    mismatch: (
        float  # This is the chance of a miscall, a mutation or a gene conversion, so that an allele is not copied.
    )
    slots: int
    effective_size: int  # A donor's prior is one over this, as it also stands for similar haplotypes without a slot.
    locus_cm: float = 0  # Markers within this length are one locus of the HMM.


class WindowHmm:
    """The HMM of one window. Its queries are the target's haplotypes, and then those held out from the panel."""

    def __init__(
        self, markers: WindowMarkers, panel: Haplotypes, site_cms: Float64, held_out: Int64, workers: Workers
    ) -> None:
        self.markers = markers
        self.panel = panel
        self._held_out = held_out
        self.target_count = len(markers.targets)
        self._workers = workers
        held_alleles, held_seen = markers.of_panel(held_out)
        self._alleles = np.concatenate([markers.targets, held_alleles])
        self._seen = np.concatenate([markers.targets_seen, held_seen])
        self._excluded = [-1] * self.target_count + (held_out // 2).tolist()
        members = np.flatnonzero(panel.present).astype(np.int32)
        self.size = max(len(members), 1)
        self.observed_counts = count_by_row(self._seen)
        self._site_cms = site_cms
        self._row_places = dict[float, dosages.RowPlaces]()
        self._index = MatchIndex(
            markers.panel, markers.panel_unknown, members, self._alleles, ~self._seen, _thorough_steps(markers)
        )
        self._kept_donors: dict[tuple[int, int], Int32] = {}

    def held_out_queries(self, count: int) -> range:
        return range(self.target_count, self.target_count + min(count, len(self._held_out)))

    def alleles_of(self, query: int) -> UInt8:
        """Return a query's allele at each marker, or UNKNOWN."""
        alleles = unpack_words(self._alleles[query], len(self.markers)).view(np.uint8)
        return alleles + UNKNOWN * unpack_words(~self._seen[query], len(self.markers)).view(np.uint8)

    def haplotype_of(self, query: int) -> int:
        """Return the panel haplotype behind a held-out query."""
        return int(self._held_out[query - self.target_count])

    def log_likelihood(self, rates: ImputationRates, queries: Sequence[int]) -> float:
        def forward(workspace: _Workspace, query: int) -> float:
            donors = self._donors(workspace, query, keep=True)
            return workspace.decoder.log_likelihood(self.alleles_of(query), donors, self._sizes(rates, query))

        return sum(self._map(self._chain(rates), rates.slots, queries, forward))

    def evidence[Result](
        self,
        rates: ImputationRates,
        queries: Sequence[int],
        use: Callable[[int, dosages.EvidenceCollector], Result],
        keep_donors: bool = False,
    ) -> Iterator[Result]:
        """Yield what `use` makes of each query's evidence. Say `keep_donors` if the queries will come again."""
        return self._decode(rates, queries, lambda query, collector, _: use(query, collector), keep_donors)

    def evidence_and_hidden[Result](
        self,
        rates: ImputationRates,
        queries: Sequence[int],
        use: Callable[[int, dosages.EvidenceCollector], Result],
        leave_one_out: Container[int],
    ) -> Iterator[tuple[Result, Float32 | None]]:
        """For the queries in `leave_one_out`, also yield each marker's chance of allele 1 when it alone is hidden."""

        def both(
            query: int, collector: dosages.EvidenceCollector, workspace: _Workspace
        ) -> tuple[Result, Float32 | None]:
            hidden = None
            if query in leave_one_out:
                hidden = workspace.decoder.leave_one_out(
                    self.alleles_of(query), workspace.posterior, self.markers.frequencies
                )
            return use(query, collector), hidden

        return self._decode(rates, queries, both, False)

    def _decode[Result](
        self,
        rates: ImputationRates,
        queries: Sequence[int],
        use: Callable[[int, dosages.EvidenceCollector, _Workspace], Result],
        keep_donors: bool,
    ) -> Iterator[Result]:
        chain = self._chain(rates)
        if rates.locus_cm not in self._row_places:
            self._row_places[rates.locus_cm] = dosages.RowPlaces(
                self.panel, self._site_cms, self.markers.centimorgans, chain.first_marker
            )
        collector = per_thread(lambda: dosages.EvidenceCollector(self._row_places[rates.locus_cm], rates.slots))

        def gather(workspace: _Workspace, query: int) -> Result:
            donors = self._donors(workspace, query, keep_donors)
            workspace.decoder.decode(
                self.alleles_of(query), donors, self._sizes(rates, query), _AGES, workspace.posterior
            )
            collector().gather(donors, workspace.posterior)
            return use(query, collector(), workspace)

        return self._map(chain, rates.slots, queries, gather)

    def _map[Result](
        self, chain: Chain, slots: int, queries: Sequence[int], work: Callable[[_Workspace, int], Result]
    ) -> Iterator[Result]:
        workspace = per_thread(lambda: _Workspace(self.markers, self._index, chain, slots))
        batch_size = min(len(queries) // (_BATCHES_PER_THREAD * self._workers.count) + 1, _LARGEST_BATCH)
        batches = batched(queries, batch_size, strict=False)
        results = self._workers.map(lambda batch: [work(workspace(), query) for query in batch], batches)
        return (result for batch in results for result in batch)

    def _chain(self, rates: ImputationRates) -> Chain:
        cms = self.markers.centimorgans
        loci = join_markers(cms, rates.locus_cm)
        middles = np.add.reduceat(cms, loci) / np.diff(loci, append=len(cms))
        recombination = 2 * rates.generations * np.diff(middles, prepend=middles[0]) / 100
        emission = emissions(self.markers.frequencies, np.array([1 - rates.mismatch]))
        emission[:, :UNKNOWN, REST] *= _PASSED_OVER
        return Chain.build(GRID, np.maximum(recombination, _LEAST_RECOMBINATION), emission, loci)

    def _donors(self, workspace: _Workspace, query: int, keep: bool) -> Int32:
        donors = self._kept_donors.get((query, workspace.slots))
        if donors is None:
            donors = np.empty((-(-len(self.markers) // WORD), workspace.slots), np.int32)
            workspace.chooser.choose(query, self._excluded[query], donors)
            if not self.observed_counts[query]:
                donors[:, :-1] = EMPTY_SLOT  # With no evidence, the answer is the panel's frequency.
            if keep:
                self._kept_donors[query, workspace.slots] = donors
        return donors

    def _sizes(self, rates: ImputationRates, query: int) -> Int32:
        """Where nothing is observed a donor was chosen for no merit, and stands only for itself."""
        sizes = np.where(self._seen[query], min(rates.effective_size, self.size), self.size)
        return np.asarray(sizes, np.int32)


class _Workspace:
    """One thread's working memory."""

    def __init__(self, markers: WindowMarkers, index: MatchIndex, chain: Chain, slots: int) -> None:
        self.slots = slots
        self.chooser = DonorChooser(index, slots)
        self.decoder = haploid.Decoder(markers.panel, markers.panel_unknown, chain, slots)
        self.posterior = np.empty((len(chain.stay), 2, slots), np.float32)


def _thorough_steps(markers: WindowMarkers) -> Bool:
    """Flag the steps of the PBWT that offer many donors. A step of rare alleles brings few new neighbours."""
    differences = 2 * markers.frequencies * (1 - markers.frequencies)
    steps = np.pad(differences, (0, -len(markers) % WORD)).reshape(-1, _STEP).sum(axis=1)
    return np.asarray(np.diff(np.cumsum(steps) // _DIFFERENCES, prepend=0) > 0)
