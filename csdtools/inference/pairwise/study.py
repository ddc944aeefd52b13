"""What coalescence times and local trees share: regions of linked sites, with a model of pairs for each ploidy."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Bool, Int8, Int32, Int64
from csdtools.inference.pairwise.decoding import all_pairs
from csdtools.inference.pairwise.fitting import fit_model, pilot_pairs
from csdtools.inference.pairwise.hmm_tables import PairModel
from csdtools.inference.pairwise.sites import PairSites
from csdtools.inference.size_history import SizeHistory
from csdtools.inference.spectrum import Spectrum
from csdtools.qc.linked import Coverage, LinkedRegion, LinkedStudy
from csdtools.qc.loci import LocusBlock
from csdtools.qc.study import Study

_LEAST_VARIANTS = 20
_PILOT_HAPLOTYPES = 100
_CALLS_AT_ONCE = 2**22

type AncestralLookup = Callable[[str, Int64], Int8]  # It gives 0 for REF, 1 for an ALT, or MISSING, at positions.


@dataclass(frozen=True)
class TimeSettings:
    coverage: Coverage
    mutation_rate: float | None = None  # With it, times are in generations.
    step: int = 10_000

    def positions(self, first: int, last: int) -> Int64:
        return np.arange(first + -first % self.step, last + 1, self.step)


class FittedRegion(NamedTuple):
    run: LinkedRegion
    exists: Bool  # This says which haplotypes the region has.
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
        self._runtime = runtime
        self._across_samples = across_samples
        self._ancestral = ancestral
        coverage = settings.coverage
        is_alone = len(study.target.samples) == 1
        hides_gaps = not (is_alone and (coverage.kind or coverage.mask or coverage.callable))
        self._linked = LinkedStudy(study, replace(coverage, hides_gaps=hides_gaps), runtime.summary)
        self._linked.require_sequence("times")
        if is_alone and hides_gaps and self._linked.has_long_gaps:
            raise InputError(
                f"{self.name} has one sample, and long stretches with no record, which may be runs of homozygosity "
                "or not sequenced; give --mask or --callable, or --data sequence if every base was seen"
            )
        runtime.summary.counts["samples"] = len(study.target.samples)

    def fit(self) -> list[FittedRegion]:
        """Fit together the regions that have as many haplotypes. Those with most variants set the coalescent unit."""
        self._runtime.stage("fitting θ, ρ and the distribution of times")
        groups = defaultdict[int, list[tuple[Spectrum, LinkedRegion, Bool]]](list)
        regions = []
        for run in self._linked.runs:
            spectrum = Spectrum()
            exists = np.zeros(0, bool)
            for block in self._blocks(run, counting=True):
                spectrum.add(block.target)
                exists = block.exists
            groups[int(exists.sum())].append((spectrum, run, exists))
            regions.append((run, exists))
        sizes = sorted(groups, key=lambda size: -sum(spectrum.variants for spectrum, _, _ in groups[size]))
        models = {size: model for size in sizes if (model := self._fit_group(size, groups[size]))}
        if not models:
            raise InputError(
                f"{self.name} has under {_LEAST_VARIANTS} variants that are not masked, too few to fit; "
                "give a longer region, or check the mask"
            )
        is_called = np.any([exists for _, exists in regions], axis=0).reshape(-1, 2).any(axis=1)
        self._runtime.summary.counts["samples_with_no_call_left_out"] = int(np.sum(~is_called))
        rate = self.settings.mutation_rate
        theta_per_unit = 2 * rate if rate else next(iter(models.values())).theta
        matched = ((run, exists, models.get(int(exists.sum()))) for run, exists in regions)
        return [FittedRegion(run, exists, fit, fit.theta / theta_per_unit) for run, exists, fit in matched if fit]

    def sites(self, run: LinkedRegion, exists: Bool) -> PairSites:
        layout = self._linked.layout(run)
        start = run.span.first
        end = run.reach + 1
        places = np.append(layout.knots.clip(start), end)
        knots = np.array([places, np.append(0, np.cumsum(layout.rates * np.diff(places)))])
        blocks = ((block.positions, block.target) for block in self._blocks(run, counting=False))
        observed = (~run.unobserved).within(start, run.span.last + 1)
        ancestral = partial(self._ancestral, run.contig) if self._ancestral else None
        return PairSites.gather(start, end, observed, knots, blocks, exists, ancestral)

    def _fit_group(self, size: int, group: list[tuple[Spectrum, LinkedRegion, Bool]]) -> PairModel | None:
        summary = self._runtime.summary
        spectrum = Spectrum.join(spectrum for spectrum, _, _ in group)
        if spectrum.variants < _LEAST_VARIANTS:
            summary.counts["regions_with_too_little_variation"] += len(group)
            return None
        folded, called = spectrum.folded(size, np.random.default_rng(self._runtime.seed))
        bases = sum(len((~run.unobserved).within(run.span.first, run.span.last + 1)) for _, run, _ in group)
        history = SizeHistory.fit(folded, called, bases)
        _, run, exists = max(group, key=lambda member: member[0].variants)
        sites = self.sites(run, exists)
        pairs = pilot_pairs(sites, self._pilot_pairs(exists), history.theta, self._runtime.seed)
        model = fit_model(sites, pairs, history, size, self._runtime)
        rates = {"theta": model.theta, "rho": model.rho, "miscalls": model.miscalls}
        summary.fits.append(
            {"haplotypes": size} | {name: float(f"{rate:.3g}") for name, rate in rates.items()} | history.departures()
        )
        summary.counts["sites"] += spectrum.variants
        return model

    def _blocks(self, run: LinkedRegion, counting: bool) -> Iterator[LocusBlock]:
        unphased = self._linked.unphased
        return self._linked.pieces(run, max(_CALLS_AT_ONCE // (2 * len(unphased)), 1), unphased, counting)

    def _pilot_pairs(self, exists: Bool) -> Int32:
        """Pairs within samples need no phase, but haploid samples and inbred lines have none that would do."""
        diploids = np.flatnonzero(exists[::2] & exists[1::2]).astype(np.int32)
        within = np.column_stack([2 * diploids, 2 * diploids + 1])
        if len(diploids) and (not self._across_samples or self._linked.unphased.any()):
            return within
        haplotypes = np.random.default_rng(self._runtime.seed).permutation(np.flatnonzero(exists))
        return np.unique(np.vstack([within, np.sort(all_pairs(haplotypes[:_PILOT_HAPLOTYPES]))]), axis=0)
