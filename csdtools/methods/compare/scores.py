"""Sums from which the scores of a result follow. A variant is one ALT of the truth against all other alleles."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from csdtools._core.bits import agreement
from csdtools._core.bits.switches import Switches
from csdtools.data.arrays import Bool, Float32, Float64, Int8, Int32
from csdtools.data.scores import Score

_FREQUENCY_EDGES = 0, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5
_BROAD_FREQUENCY_EDGES = 0, 0.005, 0.05, 0.5
_R2_EDGES = 0, 0.2, 0.4, 0.6, 0.8, 0.9, 1
_PP_EDGES = 0, 60, 70, 80, 90, 99, 100  # These are in hundredths.


class ComparedVariants(NamedTuple):
    """Alleles are [variant, haplotype]: 1, 0, MISSING or ABSENT. The others are [variant] or [variant, sample]."""

    result: Int8
    truth: Int8
    is_phased: Bool  # Both files have the phase.
    phase_sets: Int32 | None
    dosages: Float32 | None  # They are NaN where the result has none.
    claimed_pp: Float32 | None
    claimed_r2: Float32
    frequencies: Float64  # These are of the minor allele.
    scores_phase: Bool
    scores_genotypes: Bool

    def only(self, kept: Bool) -> ComparedVariants:
        if kept.all():
            return self
        return ComparedVariants._make(None if column is None else column[kept] for column in self)


class ScoreSums:
    def __init__(self, samples: int) -> None:
        self.switches = Switches(samples)
        self._moments = np.zeros((len(_FREQUENCY_EDGES) - 1, 8))  # The sums of frequencies and of variants come last.
        self._r2_sums = np.zeros((len(_R2_EDGES) - 1, 3))  # The columns are variants, true r² and claimed R2.
        self._calls = np.zeros(5, np.int64)

    def add(self, variants: ComparedVariants) -> None:
        if variants.scores_phase.any():
            kept = variants.only(variants.scores_phase)
            self.switches.add(kept.result, kept.truth, kept.is_phased.view(np.uint8), kept.phase_sets, kept.claimed_pp)
        if variants.scores_genotypes.any():
            self._add_genotypes(variants.only(variants.scores_genotypes))

    def _add_genotypes(self, variants: ComparedVariants) -> None:
        calls, moments = agreement.sums(variants.result, variants.truth, variants.dosages)
        self._calls += calls.sum(axis=0)
        r2 = _r2(moments)
        is_used = moments[:, 0] > 0
        varies = variants.frequencies > 0
        rows = np.column_stack([moments, variants.frequencies * is_used, is_used])[varies]
        np.add.at(self._moments, np.searchsorted(_FREQUENCY_EDGES[1:-1], variants.frequencies[varies]), rows)
        is_rated = ~np.isnan(variants.claimed_r2) & ~np.isnan(r2)
        groups = np.searchsorted(np.array(_R2_EDGES[1:-1], np.float32), variants.claimed_r2[is_rated])
        np.add.at(self._r2_sums, groups, np.column_stack([is_rated, r2, variants.claimed_r2])[is_rated])

    def scores(self) -> Iterator[Score]:
        links, switches, flips = self.switches.tallies.tolist()
        called, agreeing, with_alt, agreeing_alt, uncalled = self._calls.tolist()
        for name, part, whole in [
            ("switch_error_rate", switches, links),
            ("flip_error_rate", flips, links),
            ("lasting_switch_error_rate", switches - 2 * flips, links),
            ("concordance", agreeing, called),
            ("non_reference_concordance", agreeing_alt, with_alt),
            ("uncalled", uncalled, called + uncalled),
        ]:
            if whole:
                yield Score(name, "all", whole, part / whole)
        for name, edges in ("dosage_r2", _FREQUENCY_EDGES), ("broad_dosage_r2", _BROAD_FREQUENCY_EDGES):
            for low, high in pairwise(edges):
                sums = self._moments[_FREQUENCY_EDGES.index(low) : _FREQUENCY_EDGES.index(high)].sum(axis=0)
                *moments, frequencies, count = sums
                if count:
                    r2 = float(_r2(np.array(moments)))
                    yield Score(name, f"({low:g},{high:g}]", int(count), r2, frequency=frequencies / count)
        for (low, high), (count, true, claimed) in zip(pairwise(_R2_EDGES), self._r2_sums, strict=True):
            if count:
                yield Score("r2_calibration", f"({low:g},{high:g}]", int(count), true / count, claimed / count)
        for low, high in pairwise(_PP_EDGES):
            hundredths = np.arange(low + 1 if low else 0, high + 1)
            counts, right = self.switches.confidence[hundredths].T
            if total := int(counts.sum()):
                claimed = hundredths @ counts / total / 100
                yield Score("pp_calibration", f"({low / 100:g},{high / 100:g}]", total, right.sum() / total, claimed)


def _r2(moments: Float64) -> Float64:
    """It is NaN where the truth does not vary, and zero where only the result does not."""
    count, x, y, xx, yy, xy = moments.T
    result_spread = count * xx - x * x
    true_spread = count * yy - y * y
    with np.errstate(invalid="ignore", divide="ignore"):
        r2 = np.where(result_spread > 1e-6 * count * xx, (count * xy - x * y) ** 2 / (result_spread * true_spread), 0)
    return np.asarray(np.where(true_spread > 0, r2, np.nan))
