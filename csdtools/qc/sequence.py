"""Tell whole sequence from arrays, and from files that keep only some of its bases or variants.

In sequence, the bases between the records were observed and are the same in everyone. Its variants lie almost at
random, so some are very close together, and neighbours often have the same carriers. RAD and capture data have theirs
in clusters, thinning removes the close ones, and pruning removes those with the same carriers.
"""

from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Int64
from csdtools.data.intervals import IntervalSet
from csdtools.qc.callable_sites import CallableSites, lists_every_base

TOO_FEW = "there are too few variants to tell"
_FEW_VARIANTS = 20
_NEAR = 10, 150  # A read or a bait covers both of two sites that are this far apart. Nearer ones may be one mutation.
_DENSEST_CHIP = 2.5e-4  # No array shows more diversity per base than this.


class _Variants(NamedTuple):
    """The variants of a file. Positions count observed bases only, and contigs lie far apart."""

    positions: Int64
    minor: Int64
    called: Int64
    bases: int

    @classmethod
    def of(cls, spans: list[CallableSites], hidden: list[IntervalSet]) -> _Variants:
        none = np.empty(0, np.int64)
        parts = [(none, none, none)]
        bases = 0
        for number, (span, mask) in enumerate(zip(spans, hidden, strict=True)):
            if len(span.variants):
                observed = (~IntervalSet.union([mask, span.long_gaps()])).within(span.extent[0], span.extent[1] + 1)
                kept = (span.minor > 0) & observed.contains(span.variants) & (np.diff(span.variants, prepend=-1) > 0)
                places = observed.count_before(span.variants[kept]) + (number << 32)
                parts.append((places, span.minor[kept], span.called[kept]))
                bases += len(observed)
        positions, minor, called = map(np.concatenate, zip(*parts, strict=True))
        return cls(positions, minor, called, bases)


def why_not_sequence(spans: list[CallableSites], hidden: list[IntervalSet]) -> str | None:
    """Give any reason to doubt that these spans of a file are sequence, outside the bases that are `hidden`."""
    if lists_every_base(spans):
        return None
    positions, minor, called, bases = _Variants.of(spans, hidden)
    gaps = np.diff(positions)
    gaps = gaps[gaps < 2**31]
    if len(positions) <= _FEW_VARIANTS or not len(gaps):
        return TOO_FEW
    if sum(span.homozygous for span in spans) > 0.8 * sum(span.minor.sum() for span in spans):
        minor = (minor + 1) // 2  # Inbred lines have one haplotype each.
        called = np.maximum(called // 2, 2)
    size = int(np.median(called))
    density = len(gaps) / gaps.sum()
    if _is_clustered(positions, density, size) or _is_mostly_gaps(gaps, size):
        return "variants come in clusters, as RAD, capture and exome data do"
    harmonic = np.sum(1 / np.arange(1, size))
    singletons = np.mean(minor == 1) * harmonic  # This is one in a population of constant size.
    lacks_rare = size >= 8 and len(positions) / harmonic >= _FEW_VARIANTS and singletons < 0.02
    diversity = np.sum(2 * minor * (called - minor) / (called * (called - 1)).clip(1)) / bases
    if lacks_rare and diversity < _DENSEST_CHIP:
        return "rare variants are missing, and the others are too sparse for sequence"
    if density / harmonic < (1e-5 if size >= 20 and singletons > 0.6 else 1.5e-4) and not lacks_rare:
        return "variants are too sparse for sequence"
    if _is_scarce(int(np.sum(gaps <= 0.2 / density)), 0.18 * len(gaps) * (density < 0.1)):
        return "variants keep their distance, as they do after thinning"
    if _is_pruned(spans):
        return "neighbouring variants hardly ever have the same carriers, as after pruning for linkage"
    return None


def _is_scarce(seen: int, expected: float) -> bool:
    return bool(seen + 3 * np.sqrt(expected) < expected and seen < 0.3 * expected)


def _is_clustered(positions: Int64, density: float, size: int) -> bool:
    """Near pairs of variants are a little commoner than chance where trees are deep, most so in small samples."""
    near = np.diff(np.searchsorted(positions, positions + np.array(_NEAR)[:, None], side="right"), axis=0).sum()
    most = (2 + 8 / size) * len(positions) * density * (_NEAR[1] - _NEAR[0])
    return bool(near > most + 3 * np.sqrt(most) + 1)


def _is_mostly_gaps(gaps: Int64, size: int) -> bool:
    """The trees of a large sample vary little in length, so its variants leave few long gaps."""
    long = gaps[gaps > 30 * np.median(gaps)]
    return bool(size >= 16 and len(long) >= 3 and long.sum() > 0.5 * gaps.sum())


def _is_pruned(spans: list[CallableSites]) -> bool:
    """Even where recombination is ten times as common as mutation, about 3% of neighbours have the same carriers."""
    return _is_scarce(sum(span.alike for span in spans), 0.01 * sum(span.neighbours for span in spans))
