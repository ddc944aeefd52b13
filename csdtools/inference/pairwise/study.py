"""What coalescence times and local trees share: regions of linked sites, with a model of pairs for each ploidy."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Bool, Float64, Int8, Int16, Int32, Int64
from csdtools.data.comparison import Comparison
from csdtools.data.spans import Span
from csdtools.inference.fit_check import INBRED, heterozygotes
from csdtools.inference.pairwise.checking import require_fit
from csdtools.inference.pairwise.decoding import all_pairs
from csdtools.inference.pairwise.fitting import fit_model, pilot_pairs
from csdtools.inference.pairwise.hmm_tables import PairModel
from csdtools.inference.pairwise.scaffolds import JoinedRegions, observed_bases
from csdtools.inference.pairwise.sites import PairSites
from csdtools.inference.size_history import SizeHistory
from csdtools.inference.spectrum import Spectrum
from csdtools.qc.linked import Coverage, LinkedRegion, sequenced
from csdtools.qc.loci import LocusBlock
from csdtools.qc.study import Study

_LEAST_VARIANTS = 20
_PILOT_HAPLOTYPES = 100
_PILOT_VARIANTS = 20_000  # Regions are added to the fit until they have this many variants.
_VARIANTS_AT_ONCE = 10_000  # Short regions are decoded together until they have this many.
_CALLS_AT_ONCE = 2**22
_CALLS_HELD = 2**24  # Short regions are kept in memory up to this many calls, since each reading has a fixed cost.

type AncestralLookup = Callable[[str, Int64], Int16]  # For a contig, it is `AncestralPositions.at`.


@dataclass(frozen=True)
class TimeSettings:
    coverage: Coverage
    mutation_rate: float | None = None  # With it, times are in generations.
    step: int = 10_000

    def positions(self, first: int, last: int) -> Int64:
        return np.arange(first + -first % self.step, last + 1, self.step)

    def positions_in(self, span: Span, is_one_of_many: bool) -> Int64:
        """A scaffold that holds no multiple of the step is reported at its middle."""
        positions = self.positions(*span)
        return positions if len(positions) or not is_one_of_many else np.array([(span.first + span.last) // 2])


class _SurveyedRegion(NamedTuple):
    run: LinkedRegion
    exists: Bool
    spectrum: Spectrum
    first_spectrum: Spectrum  # This is of each sample's first haplotype.
    heterozygotes: Float64  # These are the number seen, and the number that random mating would give.


class FittedRegions(NamedTuple):
    """A long region, or several short ones that follow each other."""

    joined: JoinedRegions
    exists: Bool  # This says which haplotypes the regions have.
    model: PairModel
    unit: float  # This is the model's unit of time, in the unit of the output.


class PairStudy:
    """Regions are read once to fit and again to decode, so that memory follows one of them."""

    def __init__(
        self,
        study: Study,
        settings: TimeSettings,
        runtime: Runtime,
        across_samples: bool,
        ancestral: AncestralLookup | None = None,
    ) -> None:
        """The study must be phased if pairs go `across_samples`."""
        self.name = study.target.name
        self.names = study.scope.names
        self.contigs = list(study.target.contigs)
        self.settings = settings
        self.comparisons: list[Comparison] = []  # After the fit, these check it for the regions with most variants.
        self._runtime = runtime
        self._held: dict[tuple[str, int], list[LocusBlock]] = {}
        self._room = _CALLS_HELD
        self._across_samples = across_samples
        self._ancestral = ancestral
        self._linked = sequenced(study, settings.coverage, runtime.summary, "times")

    def fit(self) -> list[FittedRegions]:
        """Fit together the regions of each ploidy. Those with most variants set the coalescent unit."""
        self._runtime.stage("fitting θ, ρ and the distribution of times")
        regions = [self._survey(run) for run in self._linked.runs]
        kinds = kinds_of_ploidy([region.exists for region in regions])
        groups = defaultdict[int, list[_SurveyedRegion]](list)
        for kind, region in zip(kinds, regions, strict=True):
            groups[kind].append(region)
        largest_first = sorted(groups, key=lambda kind: -sum(region.spectrum.variants for region in groups[kind]))
        models = {kind: model for kind in largest_first if (model := self._fit_group(groups[kind]))}
        if not models:
            raise InputError(
                f"{self.name} has under {_LEAST_VARIANTS} variants that are not masked, too few to fit; "
                "give a longer region, or check the mask"
            )
        is_called = np.any([region.exists for region in regions], axis=0).reshape(-1, 2).any(axis=1)
        self._runtime.summary.counts["samples_with_no_call_left_out"] = int(np.sum(~is_called))
        rate = self.settings.mutation_rate
        theta_per_unit = 2 * rate if rate else next(iter(models.values())).theta
        fitted = []
        modelled = ((kind, region) for kind, region in zip(kinds, regions, strict=True) if kind in models)
        for (kind, _), alike in groupby(modelled, lambda member: (member[0], member[1].exists.tobytes())):
            model = models[kind]
            for batch in _batches((region for _, region in alike), _VARIANTS_AT_ONCE):
                joined = JoinedRegions([region.run for region in batch], model.theta)
                fitted.append(FittedRegions(joined, batch[0].exists, model, model.theta / theta_per_unit))
        return fitted

    def positions(self, run: LinkedRegion) -> Int64:
        return self.settings.positions_in(Span(run.span.first, run.reach), len(self.contigs) > 1)

    def sites(self, joined: JoinedRegions, exists: Bool) -> PairSites:
        def blocks() -> Iterator[tuple[Int64, Int8]]:
            for run, offset in zip(joined.runs, joined.offsets, strict=True):
                yield from ((block.positions + offset, block.target) for block in self._blocks(run, counting=False))

        def ancestral(places: Int64) -> Int8:
            assert self._ancestral
            parts = (self._ancestral(run.contig, positions) for run, _, positions in joined.split(places))
            return np.concatenate([np.empty(0, np.int16), *parts]).clip(max=1).astype(np.int8)

        knots = joined.knots(map(self._linked.layout, joined.runs))
        lookup = ancestral if self._ancestral else None
        return PairSites.gather(joined.start, joined.end, joined.observed(), knots, blocks(), exists, lookup)

    def _survey(self, run: LinkedRegion) -> _SurveyedRegion:
        spectrum = Spectrum()
        first_spectrum = Spectrum()
        counts = np.zeros(2)
        exists = np.zeros(0, bool)
        for block in self._blocks(run, counting=True):
            spectrum.add(block.target)
            first_spectrum.add(block.target[:, ::2])
            counts += heterozygotes(block.target).sum(axis=1)
            exists = block.exists
        return _SurveyedRegion(run, exists, spectrum, first_spectrum, counts)

    def _fit_group(self, group: list[_SurveyedRegion]) -> PairModel | None:
        summary = self._runtime.summary
        seed = self._runtime.seed
        spectrum = Spectrum.join(region.spectrum for region in group)
        if spectrum.variants < _LEAST_VARIANTS:
            summary.counts["regions_with_too_little_variation"] += len(group)
            return None
        size = int(np.any([region.exists for region in group], axis=0).sum())
        seen, expected = np.sum([region.heterozygotes for region in group], axis=0)
        firsts = Spectrum.join(region.first_spectrum for region in group)
        # Inbred lines have two copies of each rare allele, and their lack of singletons would pass for a filter.
        is_inbred = seen < INBRED * expected and firsts.variants >= _LEAST_VARIANTS
        folded, called = (firsts if is_inbred else spectrum).folded(size, np.random.default_rng(seed))
        history = SizeHistory.fit(folded, called, sum(len(observed_bases(region.run)) for region in group))
        longest_first = sorted(group, key=lambda region: region.run.span.first - region.run.span.last)
        pilot = next(_batches(longest_first, _PILOT_VARIANTS, overfilling=True))
        exists = np.any([region.exists for region in pilot], axis=0)
        sites = self.sites(JoinedRegions([region.run for region in pilot], history.theta), exists)
        pairs = pilot_pairs(sites, self._pilot_pairs(exists), history.theta, seed)
        model = fit_model(sites, pairs, history, size, self._runtime)
        comparisons = require_fit(sites, pairs, model, self.name)
        self.comparisons = self.comparisons or comparisons
        rates = {"theta": model.theta, "rho": model.rho, "false_heterozygotes": model.miscalls}
        rounded = {name: float(f"{rate:.3g}") for name, rate in rates.items()}
        summary.fits.append({"haplotypes": size, **rounded, **history.departures()})
        summary.counts["sites"] += spectrum.variants
        return model

    def _blocks(self, run: LinkedRegion, counting: bool) -> Iterable[LocusBlock]:
        key = run.contig, run.span.first
        calls = 2 * len(self._linked.unphased) * (len(run.variants) + len(run.partial))
        if counting and calls < min(self._room, _CALLS_AT_ONCE):
            self._room -= calls
            self._held[key] = list(self._read(run, counting))
        return self._held[key] if key in self._held else self._read(run, counting)

    def _read(self, run: LinkedRegion, counting: bool) -> Iterator[LocusBlock]:
        """Read a region but for its ends, as `observed_bases` explains."""
        unphased = self._linked.unphased
        for block in self._linked.pieces(run, max(_CALLS_AT_ONCE // (2 * len(unphased)), 1), unphased, counting):
            inner = slice(*np.searchsorted(block.positions, [run.span.first + 1, run.span.last]))
            yield replace(block, positions=block.positions[inner], target=block.target[inner])

    def _pilot_pairs(self, exists: Bool) -> Int32:
        """Pairs within samples need no phase, but haploid samples and inbred lines have none that would do."""
        diploids = np.flatnonzero(exists[::2] & exists[1::2]).astype(np.int32)
        within = np.column_stack([2 * diploids, 2 * diploids + 1])
        if len(diploids) and (not self._across_samples or self._linked.unphased.any()):
            return within
        haplotypes = np.random.default_rng(self._runtime.seed).permutation(np.flatnonzero(exists))
        return np.unique(np.vstack([within, np.sort(all_pairs(haplotypes[:_PILOT_HAPLOTYPES]))]), axis=0)


def kinds_of_ploidy(existing: list[Bool]) -> list[int]:
    """Number the regions alike if their samples have the same ploidy, although some may lack calls on a scaffold.

    A region with under three quarters of the samples, as Y has beside the mitochondrion, is of another kind.
    """
    ploidies = np.array(existing).reshape(len(existing), -1, 2).sum(axis=2, dtype=np.int8)
    kinds = np.full(len(ploidies), -1)
    sizes = np.count_nonzero(ploidies, axis=1)
    while (left := np.flatnonzero(kinds < 0)).size:
        fullest = left[sizes[left].argmax()]
        agrees = ((ploidies[left] == ploidies[fullest]) | (ploidies[left] * ploidies[fullest] == 0)).all(axis=1)
        kinds[left[agrees & (4 * sizes[left] >= 3 * sizes[fullest])]] = fullest
    return list(kinds.tolist())


def _batches(
    regions: Iterable[_SurveyedRegion], variants: int, overfilling: bool = False
) -> Iterator[list[_SurveyedRegion]]:
    """Gather regions up to so many variants, or if `overfilling` until they have as many."""
    batch: list[_SurveyedRegion] = []
    count = 0
    for region in regions:
        if batch and count + region.spectrum.variants * (not overfilling) >= variants:
            yield batch
            batch = []
            count = 0
        batch.append(region)
        count += region.spectrum.variants
    yield batch
