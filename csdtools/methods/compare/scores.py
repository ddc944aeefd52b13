"""Sums from which the scores of a result follow. A variant is one ALT of the truth against all else."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from csdtools._core.bits import agreement
from csdtools._core.bits.switches import Switches
from csdtools.data.arrays import Bool, Float32, Float64, Int8, Int32

FREQUENCIES = 0, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5
_BROAD_FREQUENCIES = 0, 0.005, 0.05, 0.5
_CLAIMS = 0, 0.2, 0.4, 0.6, 0.8, 0.9, 1
_CHANCES = 0, 60, 70, 80, 90, 99, 100


class Variants(NamedTuple):
    """Alleles are [variant, haplotype]: 1, 0, MISSING or ABSENT. The others are [variant] or [variant, sample]."""

    result: Int8
    truth: Int8
    is_phased: Bool  # in both
    phase_sets: Int32 | None
    dosages: Float32 | None  # NaN where the result has none
    chances: Float32 | None  # PP
    claims: Float32  # R2
    frequencies: Float64  # of the minor allele
    counts_phase: Bool
    counts_genotypes: Bool


class Score(NamedTuple):
    measure: str
    group: str
    size: int
    value: float
    claimed: float = np.nan
    place: float = np.nan  # the group's mean frequency


class Scores:
    def __init__(self, samples: int) -> None:
        self.switches = Switches(samples)
        self._moments = np.zeros((len(FREQUENCIES) - 1, 8))
        self._claims = np.zeros((len(_CLAIMS) - 1, 3))
        self._calls = np.zeros(5, np.int64)

    def add(self, variants: Variants) -> None:
        if variants.counts_phase.any():
            result, truth, is_phased, sets, _, chances, *_ = _only(variants, variants.counts_phase)
            self.switches.add(result, truth, is_phased.view(np.uint8), sets, chances)
        if variants.counts_genotypes.any():
            self._add_genotypes(_only(variants, variants.counts_genotypes))

    def _add_genotypes(self, variants: Variants) -> None:
        calls, moments = agreement.sums(variants.result, variants.truth, variants.dosages)
        self._calls += calls.sum(axis=0)
        is_used = moments[:, 0] > 0
        moments = np.column_stack([moments, variants.frequencies * is_used, is_used])
        varies = variants.frequencies > 0
        np.add.at(self._moments, np.searchsorted(FREQUENCIES[1:-1], variants.frequencies[varies]), moments[varies])
        r2 = _r2(moments)
        rated = ~np.isnan(variants.claims) & ~np.isnan(r2)
        rows = np.column_stack([rated, r2, variants.claims])[rated]
        np.add.at(self._claims, np.searchsorted(np.array(_CLAIMS[1:-1], np.float32), variants.claims[rated]), rows)

    def scores(self) -> Iterator[Score]:
        links, switches, flips = self.switches.tallies.tolist()
        if links:
            for name, count in ("switch", switches), ("flip", flips), ("lasting_switch", switches - 2 * flips):
                yield Score(f"{name}_error_rate", "all", links, count / links)
        called, agreeing, with_alt, agreeing_alt, uncalled = self._calls.tolist()
        for name, part, whole in [
            ("concordance", agreeing, called),
            ("non_reference_concordance", agreeing_alt, with_alt),
            ("uncalled", uncalled, called + uncalled),
        ]:
            yield from [Score(name, "all", whole, part / whole)] if whole else []
        for name, edges in ("dosage_r2", FREQUENCIES), ("broad_dosage_r2", _BROAD_FREQUENCIES):
            for low, high in pairwise(edges):
                if (own := self._moments[FREQUENCIES.index(low) : FREQUENCIES.index(high)].sum(axis=0))[7]:
                    yield Score(name, f"({low:g},{high:g}]", int(own[7]), _r2(own[None])[0], place=own[6] / own[7])
        for (low, high), (count, true, claimed) in zip(pairwise(_CLAIMS), self._claims, strict=True):
            if count:
                yield Score("r2_calibration", f"({low:g},{high:g}]", int(count), true / count, claimed / count)
        for low, high in pairwise(_CHANCES):
            hundredths = np.arange(low + bool(low), high + 1)
            counts, right = self.switches.confidence[hundredths].T
            if total := int(counts.sum()):
                claimed = hundredths @ counts / total / 100
                yield Score("pp_calibration", f"({low / 100:g},{high / 100:g}]", total, right.sum() / total, claimed)


def _only(variants: Variants, kept: Bool) -> Variants:
    return variants if kept.all() else Variants._make(None if own is None else own[kept] for own in variants)


def _r2(moments: Float64) -> Float64:
    """NaN where the truth does not vary, and zero where only the result does not."""
    count, x, y, xx, yy, xy = moments.T[:6]
    own, true = count * xx - x * x, count * yy - y * y
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(
            true > 0, np.where(own > 1e-6 * count * xx, (count * xy - x * y) ** 2 / (own * true), 0), np.nan
        )
