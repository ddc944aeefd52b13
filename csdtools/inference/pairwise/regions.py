"""What csd-tmrca and csd-trees share: runs of linked sites, with a model of pairs for each ploidy."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime, Summary
from csdtools.data.arrays import Bool, Float32, Int8, Int32, Int64
from csdtools.inference.pairwise.decoding import all_pairs
from csdtools.inference.pairwise.fitting import fit_model
from csdtools.inference.pairwise.sites import PairSites
from csdtools.inference.pairwise.track import PairModel
from csdtools.inference.size_history import SizeHistory
from csdtools.inference.spectrum import Spectrum
from csdtools.qc.linked import Coverage, LinkedRegion, LinkedStudy
from csdtools.qc.loci import LocusBlock
from csdtools.qc.study import Study

_LEAST_VARIANTS, _PILOT_HAPLOTYPES = 20, 100
_CALLS_AT_ONCE, _BYTES_IN_MEMORY, _VALUES_AT_ONCE = 2**22, 2**25, 2**19


@dataclass(frozen=True)
class Dating:
    """The settings of both commands."""

    observed: Coverage
    mutation_rate: float | None = None
    step: int = 10_000

    def note_units(self, summary: Summary) -> None:
        summary.facts["times"] = (
            "generations" if self.mutation_rate else "coalescent units; give --mutation-rate for generations"
        )

    def positions(self, first: int, last: int) -> Int64:
        return np.arange(first + -first % self.step, last + 1, self.step)


class Fitted(NamedTuple):
    run: LinkedRegion
    exists: Bool  # per haplotype
    model: PairModel
    unit: float  # the model's unit of time, in that of the output


class PairRuns:
    """They are read twice, so that memory follows one of them."""

    def __init__(
        self,
        dating: Dating,
        given: Study,
        across_samples: bool,
        runtime: Runtime,
        ancestral: Callable[[str, Int64], Int8] | None = None,
    ) -> None:
        """The study must be phased if pairs go `across_samples`."""
        self._across_samples, self._workers, self._runtime = across_samples, runtime.workers, runtime
        self._ancestral, summary = ancestral, runtime.summary
        self.target = target = given.target
        self._dating, self._name, self._summary = dating, target.name, summary
        observed, is_alone = dating.observed, len(target.samples) == 1
        observed = replace(
            observed, hides_gaps=not (is_alone and (observed.kind or observed.mask or observed.callable))
        )
        self._study = study = LinkedStudy(given, observed, summary)
        study.require_sequence("times")
        if is_alone and observed.hides_gaps and study.has_long_gaps:
            raise InputError(
                f"{target.name} has one sample, and long stretches with no record, which may be runs of homozygosity "
                "or not sequenced; give --mask or --callable, or --data sequence if every base was seen"
            )
        summary.counts["samples"] = len(target.samples)

    def fit(self) -> list[Fitted]:
        """Runs with the same number of haplotypes are fitted together. The best attested set the coalescent unit."""
        self._runtime.stage("fitting θ, ρ and the distribution of times")
        groups, every = defaultdict[int, list[tuple[Spectrum, LinkedRegion, Bool]]](list), []
        for run in self._study.runs:
            spectrum, exists = Spectrum(), np.zeros(0, bool)
            for piece in self._pieces(run, counting=True):
                spectrum.add(piece.target)
                exists = piece.exists
            groups[int(exists.sum())].append((spectrum, run, exists))
            every.append((run, exists))
        models, seed, rate = {}, self._runtime.seed, self._dating.mutation_rate
        for size, group in sorted(groups.items(), key=lambda item: -sum(own.variants for own, _, _ in item[1])):
            spectrum = Spectrum.join(own for own, _, _ in group)
            if spectrum.variants < _LEAST_VARIANTS:
                self._summary.counts["regions_with_too_little_variation"] += len(group)
                continue
            folded, called = spectrum.folded(size, np.random.default_rng(seed))
            bases = sum(len((~run.unobserved).within(run.span.first, run.span.last + 1)) for _, run, _ in group)
            _, run, exists = max(group, key=lambda own: own[0].variants)
            history, pilot = SizeHistory.fit(folded, called, bases), self._pilot(exists)
            models[size] = model = fit_model(self.read(run, exists), pilot, history, size, self._workers, seed)
            rates = {"theta": float(f"{model.theta:.3g}"), "rho": float(f"{model.rho:.3g}")}
            self._summary.fits.append({"haplotypes": size, **rates})
            self._summary.counts["sites"] += spectrum.variants
        if not models:
            raise InputError(
                f"{self._name} has under {_LEAST_VARIANTS} variants that are not masked, too few to fit; "
                "give a longer region, or check the mask"
            )
        called_somewhere = np.any([exists for _, exists in every], axis=0).reshape(-1, 2).any(axis=1)
        self._summary.counts["samples_with_no_call_left_out"] = int(np.sum(~called_somewhere))
        per_unit = 2 * rate if rate else next(iter(models.values())).theta
        found = ((run, exists, models.get(int(exists.sum()))) for run, exists in every)
        return [Fitted(run, exists, own, own.theta / per_unit) for run, exists, own in found if own]

    def read(self, run: LinkedRegion, exists: Bool) -> PairSites:
        layout, start, end = self._study.layout(run), run.span.first, run.reach + 1
        places = np.append(layout.knots.clip(start), end)
        knots = np.array([places, np.append(0, np.cumsum(layout.rates * np.diff(places)))])
        pieces = ((own.positions, own.target) for own in self._pieces(run, counting=False))
        observed = (~run.unobserved).within(start, run.span.last + 1)
        ancestral = partial(self._ancestral, run.contig) if self._ancestral else None
        return PairSites.gather(start, end, observed, knots, pieces, exists, ancestral)

    def _pieces(self, run: LinkedRegion, counting: bool) -> Iterator[LocusBlock]:
        unphased = self._study.unphased
        return self._study.pieces(run, max(_CALLS_AT_ONCE // (2 * len(unphased)), 1), unphased, counting)

    def _pilot(self, exists: Bool) -> Int32:
        """Pairs within samples need no phase, but haploid samples and inbred lines have none that would do."""
        whole = np.flatnonzero(exists[::2] & exists[1::2]).astype(np.int32)
        if len(whole) and (not self._across_samples or self._study.unphased.any()):
            return np.column_stack([2 * whole, 2 * whole + 1])
        haplotypes = np.random.default_rng(self._runtime.seed).permutation(np.flatnonzero(exists))
        return all_pairs(haplotypes[:_PILOT_HAPLOTYPES])


def by_position(parts: Iterable[Float32]) -> Iterator[tuple[slice, Float32]]:
    """From [some pairs, position, value] to some positions and [position, pair, value], by way of a file."""
    with tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY) as file:
        widths, positions, values = [], 0, 0
        for part in parts:
            file.write(part.swapaxes(0, 1).tobytes())
            width, positions, values = part.shape
            widths.append(width)
        size, row = max(_VALUES_AT_ONCE // (values * sum(widths)), 1), values * np.float32().itemsize
        for first in range(0, positions, size):
            count, before, blocks = min(size, positions - first), 0, []
            for width in widths:
                file.seek(row * (before * positions + first * width))
                blocks.append(np.frombuffer(file.read(row * count * width), np.float32).reshape(count, width, values))
                before += width
            yield slice(first, first + count), np.concatenate(blocks, axis=1)
