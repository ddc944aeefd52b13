"""Impute a study from its likelihoods, a window at a time. Each sample is decoded by itself."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.base.threads import per_thread
from csdtools.data.arrays import Bool, Int64, UInt8, UInt32
from csdtools.data.haplotypes import MISSING, Haplotypes
from csdtools.data.ploidy import Ploidy
from csdtools.data.read_bases import KEYS_PER_POSITION, BaseSource, ReadBases, snp_keys
from csdtools.data.sites import Genotypes, Sites, is_informative
from csdtools.data.spans import Span, overlapping
from csdtools.data.windows import Window
from csdtools.methods.impute.assembly import ImputedSites, RecordAssembler
from csdtools.methods.impute.imputer import RowProbabilities
from csdtools.methods.impute.reads.chain import CopyingRates, ReadChain
from csdtools.methods.impute.reads.decoding import SampleDecoder, SampleReads
from csdtools.methods.impute.reads.fitting import fit_copying_rates
from csdtools.methods.impute.reads.layout import LocusLayout
from csdtools.methods.impute.reads.molecules import MoleculeFinder
from csdtools.methods.impute.regrouping import RowQueue
from csdtools.methods.impute.study import Encode, TrackImputation
from csdtools.methods.impute.tracks import plan_tracks
from csdtools.methods.impute.windows import LIMITS, STRIDE, WindowLimits, WindowPanel
from csdtools.qc.dropped_sites import weigh_dropped_sites
from csdtools.qc.exclusion import shared_carriers
from csdtools.qc.harmonise import HarmonisedCalls
from csdtools.qc.likelihoods import IMPOSSIBLE, likelihoods_in_panel, sure_calls
from csdtools.qc.matching import Matches
from csdtools.qc.study import Study

# These limits bound the memory of a window's likelihoods, and of its scans of the panel.
_CALLS_PER_WINDOW = 2**23
_SITES_PER_WINDOW = 1, 8  # These are multiples of the typed sites that a window has for an array.
_PANEL_BYTES_PER_WINDOW = 2**27
_REFIT_AT = 3  # Rates are fitted again in a window with this many times the rows of the last fit.


def impute_reads[Encoded](
    study: Study, runtime: Runtime, encode: Encode[Encoded], limits: WindowLimits = LIMITS
) -> Iterator[Encoded]:
    """Work as `impute_study` does, on a target that has likelihoods and need not be phased."""
    assert study.panel
    samples = len(study.target.samples)
    runtime.summary.counts["samples"] = samples
    fewest, most = (multiple * limits.markers for multiple in _SITES_PER_WINDOW)
    panel_bytes = _PANEL_BYTES_PER_WINDOW // (2 * len(study.panel.panel.samples))
    limits = replace(
        limits,
        markers=min(max(_CALLS_PER_WINDOW // samples, fewest), most),
        alleles=sys.maxsize,  # No PBWT of the markers is kept, so the bytes of the panel are limit enough.
        bytes_per_haplotype=min(limits.bytes_per_haplotype // 2, panel_bytes),
    )
    fit = _LatestFit()
    for track in plan_tracks(study, limits, runtime.workers):
        if not track.is_scaffold:
            fit = _LatestFit()
        yield from _ReadsImputation(track, [], encode, runtime, study.target.shallow, study.bases, fit).run()
    del runtime.summary.counts[
        "missing_alleles_filled"
    ]  # No call is handed on as it was, so this would count them all.


@dataclass
class _LatestFit:
    rates: CopyingRates | None = None
    rows: int = 0


@dataclass(frozen=True)
class _ReadsImputation[Encoded](TrackImputation[Encoded]):
    shallow: Bool
    bases: BaseSource | None
    fit: _LatestFit

    def _window_records(self, window: Window, queues: list[RowQueue]) -> Iterator[Encoded]:
        target = Genotypes.join(list(self.track.batches(window.reach)), len(self.shallow))
        sites, haplotypes = self._panel_with_flanks(window)
        core = sites.between(*window.core)
        matches = self._match(target, sites, window.core)
        ploidy = self._ploidy(target)
        likelihoods = likelihoods_in_panel(target, self.shallow, matches.links, sites, haplotypes)
        if not self.bases:
            weigh_dropped_sites(likelihoods, haplotypes, snp_keys(sites) % KEYS_PER_POSITION > 0)
        stage = f"imputing {self.track.describe(window.core)} from reads"
        probabilities = self._decode(stage, likelihoods, ploidy, sites, haplotypes, core)
        observed = self._typed_sites(sure_calls(target, self.shallow), sites, matches)
        assembler = RecordAssembler(ImputedSites(sites, haplotypes, probabilities), target, observed, ploidy)
        yield from self._encoded(assembler, window.core)
        self.runtime.summary.counts["windows"] += 1

    def _typed_by_group(self) -> list[Int64]:
        return []

    def _harmonise(self, target: Genotypes, panel: Sites, written: Span) -> HarmonisedCalls:
        return super()._harmonise(sure_calls(target, self.shallow), panel, written)

    def _panel_with_flanks(self, window: Window) -> tuple[Sites, Haplotypes]:
        """A flank ends where the panel's set of haplotypes changes."""
        chunks = overlapping(self.track.chunks, window.reach)
        first = chunks.index(overlapping(chunks, window.core)[0])
        stretches = np.cumsum([chunk.presence != chunks[first].presence for chunk in chunks])
        alike = [
            chunk
            for chunk, stretch in zip(chunks, stretches.tolist(), strict=True)
            if stretch == stretches[first] and chunk.presence == chunks[first].presence
        ]
        panel = WindowPanel(self.track.panel, alike, Window(window.reach, window.reach), self.runtime.workers)
        return panel.sites, panel.core

    def _typed_sites(self, sure: Genotypes, panel: Sites, matches: Matches) -> HarmonisedCalls:
        """A site is typed if every sample has a sure call. Such calls come back from the HMM unchanged, and phased."""
        is_kept = (sure.calls[:, ::2] >= 0).all(axis=1) | sure.failed()
        links = [link for link in matches.links if is_kept[link.target_site]]
        observed = HarmonisedCalls.translate(sure, panel, replace(matches, links=links))
        calls = observed.calls.clip(max=MISSING)
        return replace(observed, calls=calls, unphased=np.zeros_like(observed.unphased), ruled_out={})

    def _decode(
        self, stage: str, likelihoods: UInt8, ploidy: Ploidy, sites: Sites, panel: Haplotypes, core: slice
    ) -> RowProbabilities:
        advance = self.runtime.stage(stage, len(self.shallow))
        if not len(likelihoods):
            return RowProbabilities.of([np.empty(0, np.uint32)] * 2 * len(self.shallow), None)
        layout = LocusLayout.build(panel, self.track.genetic_map.at(sites.positions))
        chain = ReadChain.build(layout, self._rates(layout))
        decoder = per_thread(lambda: SampleDecoder(layout))
        rows = slice(panel.first_row[core.start], panel.first_row[core.stop])
        has_rival = _find_rivals(sites, panel)
        patterns = ploidy.between_sites(sites.positions, panel.has_haploid)[panel.row_sites]
        seed = int(np.random.default_rng([self.runtime.seed, sites.positions[0]]).integers(2**62))
        finder = MoleculeFinder(layout, sites) if self.bases else None

        def decode(sample: int) -> tuple[UInt32, UInt32]:
            of_sample = likelihoods[:, sample].copy()
            is_haploid = ploidy.patterns[:, sample] == 1
            if is_haploid.any():
                of_sample[is_haploid[patterns] & is_informative(of_sample), 1] = IMPOSSIBLE
            molecules = (
                finder.find(self._bases_of(sample, sites), of_sample) if finder and not is_haploid.all() else None
            )
            return decoder().decode(
                chain, SampleReads(of_sample, bool(is_haploid.all()), molecules), seed, rows, has_rival
            )

        lists: list[UInt32] = []
        for pair in self.runtime.workers.map(decode, range(len(self.shallow))):
            lists += pair
            advance(1)
        return RowProbabilities.of(lists, None)

    def _bases_of(self, sample: int, sites: Sites) -> ReadBases:
        assert self.bases
        first, last = sites.positions[[0, -1]].tolist()
        parts = []
        for place, contig in enumerate(self.track.contigs):
            shift = STRIDE * place
            bases = self.bases.bases(contig, Span(first - shift, last - shift), sample)
            parts.append(bases._replace(snps=bases.snps + KEYS_PER_POSITION * shift))
        return ReadBases.join(parts)

    def _rates(self, layout: LocusLayout) -> CopyingRates:
        rows = len(layout.panel.carrier_counts)
        if not self.fit.rates or rows > _REFIT_AT * self.fit.rows:
            self.fit.rates = fit_copying_rates(layout, self.runtime.workers, self.runtime.seed)
            self.fit.rows = rows
            generations = round(self.fit.rates.generations, 1)
            self.runtime.summary.fits.append({"chromosome": self.track.name, "generations": generations})
        return self.fit.rates


def _find_rivals(sites: Sites, panel: Haplotypes) -> Bool:
    """Find the rows that no haplotype carries together with the row before, as with two ALTs of one site."""
    earlier = panel.row_sites[:-1]
    later = panel.row_sites[1:]
    are_alts = (panel.major[earlier] == 0) & (panel.major[later] == 0)
    has_rival = (earlier == later) | (are_alts & (sites.positions[earlier] == sites.positions[later]))
    shared = shared_carriers(sites.positions, panel)
    for row in np.flatnonzero(has_rival).tolist():
        has_rival[row] = not shared.get((earlier[row], later[row]))
    return np.concatenate([[False], has_rival])
