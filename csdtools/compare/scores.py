"""Sums from which the scores of a result follow. A variant is one ALT of the truth against all else."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._core.switches import Relation, Switches, Tally
from ..arrays import Bool, Float32, Float64, Int8, Int32
from ..haplotypes import MISSING

FREQUENCIES = 0, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5
_BROAD_FREQUENCIES = 0, 0.005, 0.05, 0.5
_CLAIMS = 0, 0.2, 0.4, 0.6, 0.8, 0.9, 1
_CHANCES = 0, 60, 70, 80, 90, 99, 100


class Variants(NamedTuple):
    """Alleles are [variant, haplotype]: 1, 0, MISSING or ABSENT. The others are [variant] or [variant, sample]."""

    result: Int8
    truth: Int8
    is_phased: Bool  # in both
    phase_sets: Int32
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
            self._add_phase(_only(variants, variants.counts_phase))
        if variants.counts_genotypes.any():
            self._add_genotypes(_only(variants, variants.counts_genotypes))

    def _add_phase(self, variants: Variants) -> None:
        own, true = variants.result, variants.truth
        is_heterozygous = (own[:, ::2] ^ own[:, 1::2] == 1) & (own[:, ::2] >= 0)
        is_known = variants.is_phased & (true[:, ::2] ^ true[:, 1::2] == 1) & (true[:, ::2] >= 0)
        relations = np.where(is_known, own[:, ::2] ^ true[:, ::2], np.int8(Relation.UNKNOWN))
        relations[~is_heterozygous] = Relation.HOMOZYGOUS
        is_anchor = np.minimum(np.count_nonzero(own == 1, axis=1), np.count_nonzero(own == 0, axis=1)) > 1
        chances = np.full(relations.shape, 255, np.uint8)
        if variants.chances is not None:
            chances[:] = np.nan_to_num(np.round(100 * variants.chances.clip(0, 1)), nan=255)
        self.switches.add(relations, variants.phase_sets, is_anchor.view(np.uint8), chances)

    def _add_genotypes(self, variants: Variants) -> None:
        (own, is_called), (true, is_known) = map(_counts, (variants.result, variants.truth))
        both, agrees, has_alt = is_called & is_known, own == true, (own > 0) | (true > 0)
        parts = both, both & agrees, both & has_alt, both & has_alt & agrees, is_known & ~is_called
        self._calls += [np.count_nonzero(part) for part in parts]
        dosages = own.astype(np.float32)
        if variants.dosages is not None:
            is_given = ~np.isnan(variants.dosages)
            dosages, both = np.where(is_given, variants.dosages, dosages), is_known & (is_called | is_given)
        x, y, count = dosages * both, (true * both).astype(np.float32), np.count_nonzero(both, axis=1)
        # Dosages are of the minor allele, or variants near a frequency of one would pass for well imputed.
        is_major = 2 * y.sum(axis=1) > np.count_nonzero(variants.truth >= 0, axis=1)
        ploidy = (1 + (variants.truth[is_major, 1::2] >= 0)) * both[is_major]
        x[is_major], y[is_major] = ploidy - x[is_major], ploidy - y[is_major]
        products = (np.einsum("ij,ij->i", one, other) for one, other in ((x, x), (y, y), (x, y)))
        moments = np.array([count, x.sum(axis=1), y.sum(axis=1), *products, variants.frequencies, count > 0], float).T
        moments[:, 6] *= moments[:, 7]
        varies = variants.frequencies > 0
        np.add.at(self._moments, np.searchsorted(FREQUENCIES[1:-1], variants.frequencies[varies]), moments[varies])
        r2 = _r2(moments)
        rated = ~np.isnan(variants.claims) & ~np.isnan(r2)
        rows = np.column_stack([rated, r2, variants.claims])[rated]
        np.add.at(self._claims, np.searchsorted(np.array(_CLAIMS[1:-1], np.float32), variants.claims[rated]), rows)

    def scores(self) -> Iterator[Score]:
        links, switches, flips = (int(self.switches.tallies[tally]) for tally in Tally)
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


def _counts(alleles: Int8) -> tuple[Int8, Bool]:
    first, second = alleles[:, ::2], alleles[:, 1::2]
    return first + (second > 0), (first >= 0) & (second != MISSING)


def _r2(moments: Float64) -> Float64:
    """NaN where the truth does not vary, and zero where only the result does not."""
    count, x, y, xx, yy, xy = moments.T[:6]
    own, true = count * xx - x * x, count * yy - y * y
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(
            true > 0, np.where(own > 1e-6 * count * xx, (count * xy - x * y) ** 2 / (own * true), 0), np.nan
        )
