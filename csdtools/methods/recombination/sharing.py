"""How far pairs of haplotypes stay alike, which shows how many of them have a recent ancestor.

A pair whose ancestor lived t ago shares a window with a chance of about exp(-st), where s is the window's decay.
Simulations show the decay of each size of window, with whatever the map, the miscalls and the phase do to it.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from csdtools.data.arrays import Float64, Int16, UInt32, pack_words
from csdtools.inference.miscalls import HIGHEST_MISCALLS
from csdtools.inference.size_history import SizeHistory
from csdtools.methods.recombination.segments import Segment

_LEVELS = 9  # Windows have 16 sites at the first level, and twice as many at each of the others.
_FIRST_SITES = 16
_MOST_HAPLOTYPES = 64
_TOLERANCE = 0.1  # A pair shares a window if it has at most this share of the mean differences there.
_LEAST_SHARED = 4  # A decay is measured if a simulation shares the windows this often.
_DECAYS = np.geomspace(1e-3, 1e3, 61)  # A decay is looked for among these multiples of a window's ρ.
_COMMON = 0.15  # A pair with a recent ancestor seldom differs at a site of this minor frequency, unless by a miscall.
_FEW = 100  # Lone differences come in clades, so this many say little.
_LEAST_EXCESS = 2.5  # Miscalls must multiply the lone differences by this, since conversions and CpGs can double them.


class Sharing(NamedTuple):
    """Each array has a sum for each level of windows."""

    shared: Float64  # So many times a pair of haplotypes shares a window,
    compared: Float64  # of so many that were looked at,
    bases: Float64  # which span so many bases.
    lone_differences: float  # So many times a pair is identical over three windows but for one common site,
    matching_sites: float  # beside so many common sites where it could have been.

    @classmethod
    def of(cls, segments: Sequence[Segment]) -> Self:
        levels = np.zeros((3, _LEVELS))
        lone = np.zeros(2)
        for segment in segments:
            differing = _differing(segment)
            differences = _by_window(differing)
            levels += _shared(segment, differences)
            lone += _lone(segment, differing, differences)
        shared, compared, bases = levels
        return cls(shared, compared, bases, float(lone[0]), float(lone[1]))

    @property
    def window_bases(self) -> Float64:
        return self.bases / self.compared.clip(1)


class SharedWindows(NamedTuple):
    """The real sample's sharing, at each level that has windows."""

    shared: Float64
    compared: Float64
    decays: Float64
    error: float  # The logs of all the decays have one error, with this standard deviation.


class SharingComparison:
    """Real sharing beside that of simulations. Later ones weigh more, since they are more like the real sample."""

    def __init__(self, real: Sharing) -> None:
        self._real = real
        self._weight = 0
        self._shared = np.zeros(_LEVELS)  # The simulations' weighted sum is this,
        self._expected = np.zeros((_LEVELS, len(_DECAYS)))  # and would be this at each of the decays.
        self._matching_sites = 1e-9
        self._true_differences = 0.0

    def add(self, simulated: Sharing, history: SizeHistory, rho: float) -> None:
        """The simulation had this history, and this mean ρ per base."""
        self._weight += 1
        decays = np.outer(rho * simulated.window_bases, _DECAYS)
        chances = sharing_chances(history.starts, history.sizes[None], decays.ravel()).reshape(decays.shape)
        self._shared += self._weight * simulated.shared
        self._expected += self._weight * simulated.compared[:, None] * chances
        self._matching_sites += self._weight * simulated.matching_sites
        false_differences = 2 * history.miscalls * simulated.matching_sites
        self._true_differences += self._weight * (simulated.lone_differences - false_differences)

    def windows(self, rho: float, error: float) -> SharedWindows:
        """Give the real windows their decays at this mean ρ, whose log has this standard error."""
        real = self._real
        measured = np.flatnonzero(self._shared >= _LEAST_SHARED * self._weight)
        logs = [np.interp(-np.log(self._shared[i]), -np.log(self._expected[i]), np.log(_DECAYS)) for i in measured]
        # Windows that are too long for simulations to share have the decay per base of the longest that are not.
        used = np.flatnonzero(real.compared * len(logs))
        decays = np.exp(np.interp(used, measured, logs) if logs else logs) * rho * real.window_bases[used]
        return SharedWindows(real.shared[used], real.compared[used], decays, error)

    @property
    def noisiness(self) -> float:
        """The real sample has this many times the lone differences that exact simulations have."""
        return (self._real.lone_differences + _FEW) / (self._expected_differences + _FEW) if self._weight else 1

    @property
    def _expected_differences(self) -> float:
        return max(self._true_differences, 0) / self._matching_sites * self._real.matching_sites

    def miscalls(self) -> float:
        """Return the share of wrong alleles that would give simulations as many lone differences as the real sample."""
        real = self._real
        expected = self._expected_differences
        if real.lone_differences <= _LEAST_EXCESS * expected + 10 * np.sqrt(expected + 1):
            return 0
        return min((real.lone_differences - expected) / (2 * real.matching_sites + 1), HIGHEST_MISCALLS)


def sharing_chances(starts: Float64, sizes: Float64, decays: Float64) -> Float64:
    """Return the mean of exp(-st) over the pairs as [history, decay], for sizes that are [history, epoch]."""
    rates = 1 + sizes[:, None] * decays[:, None]
    hazards = np.cumsum(rates * np.diff(starts, append=np.inf), axis=2)
    return np.asarray(np.sum(-np.diff(np.exp(-hazards), prepend=1) / rates, axis=2))


def _differing(segment: Segment) -> UInt32:
    """Return [pair of haplotypes, word], with a bit for each site at which their calls differ."""
    chosen = np.linspace(0, segment.size - 1, min(segment.size, _MOST_HAPLOTYPES)).astype(int)
    first, second = chosen[np.array(np.triu_indices(len(chosen), 1))]
    differing = segment.alleles[first] ^ segment.alleles[second]
    if segment.missing is not None:
        differing &= ~(segment.missing[first] | segment.missing[second])
    return np.ascontiguousarray(differing)


def _by_window(words: UInt32) -> Int16:
    """Count the bits of each row in the windows of the first level, as [window, row]."""
    return np.asarray(np.bitwise_count(words.view(np.uint16)).T.astype(np.int16, order="C"))


def _shared(segment: Segment, differences: Int16) -> Float64:
    sums = np.zeros((3, _LEVELS))
    for level in range(_LEVELS):
        sites = _FIRST_SITES << level
        ends = segment.positions[sites - 1 :: sites]
        windows = len(ends)
        if not windows:
            break
        starts = segment.positions[: windows * sites : sites]
        is_linked = segment.pieces_at(starts) == segment.pieces_at(ends)
        linked = differences[:windows][is_linked]
        most = (_TOLERANCE * linked.mean(axis=1, keepdims=True)).astype(np.int16)
        sums[:, level] = np.count_nonzero(linked <= most), linked.size, (ends - starts) @ is_linked * linked.shape[1]
        differences = differences[: windows - 1 : 2] + differences[1:windows:2]
    return sums


def _lone(segment: Segment, differing: UInt32, differences: Int16) -> tuple[float, float]:
    alleles = segment.matrix()
    ones, zeros = (np.count_nonzero(alleles == allele, axis=1) for allele in (1, 0))
    is_common = np.minimum(ones, zeros) >= _COMMON * (ones + zeros)
    common = pack_words(is_common[None])
    inner = slice(1, max(len(alleles) // _FIRST_SITES - 1, 1))
    is_identical = differences == 0
    is_flanked = (np.roll(is_identical, 1, axis=0) & np.roll(is_identical, -1, axis=0))[inner]
    is_lone = (differences == 1) & (_by_window(differing & common) == 1)
    matching = np.count_nonzero(is_flanked & is_identical[inner], axis=1) @ _by_window(common)[inner, 0]
    called = np.count_nonzero(alleles >= 0) / max(alleles.size, 1)
    return float(np.count_nonzero(is_flanked & is_lone[inner])), float(matching * called**2)
