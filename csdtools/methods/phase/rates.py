"""The rates of the phasing HMM, which are fitted as the passes go."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from csdtools.data.arrays import WORD, Float64, Int32, Int64, UInt32
from csdtools.data.bits import as_mask

_SHARE = 1 / 256  # a donor's prior: it was chosen for matching, and stands for others like it
_FIRST_GUESS = 0.02  # recombinations per heterozygote
# A part of the recombinations is spread evenly over the markers, for errors in the map and in the donors' phase. It
# grows with the mismatches per recombination, since these also tell of short tracts such as gene conversions.
_EVEN_PART, _EVEN_PER_MISMATCH = (0.12, 0.6), 3
_MORE_MISMATCHES = 8  # chosen donors fit better than true relatives would
_MISMATCH = 1e-4, 0.03
_LOCI_PER_HETEROZYGOTE = 0.7  # besides those that heterozygotes and words start
_STRETCH = 0.06  # recombinations between two orders of the PBWT
_STEP = 8  # markers that the PBWT sorts at once


@dataclass(frozen=True)
class PhasingRates:
    """The rates along the markers, and where one pass cuts them."""

    places: Float64  # in expected recombinations
    mismatch: float
    share: float
    loci: Int64  # their first markers
    cuts: UInt32  # the same, as bits
    stretch_ends: Int32


@dataclass(frozen=True)
class Fit:
    along_map: Float64  # each marker's place, from zero to one
    heterozygotes: float  # per sample
    recombinations: float  # per haplotype
    mismatch: float = 1e-3
    even_part: float = _EVEN_PART[0]

    @classmethod
    def start(cls, centimorgans: Float64, heterozygotes: float) -> Self:
        along_map = (centimorgans - centimorgans[0]) / max(np.ptp(centimorgans), 1e-12)
        return cls(along_map, heterozygotes, 1 + _FIRST_GUESS * heterozygotes)

    def rates(self, random: np.random.Generator) -> PhasingRates:
        """The cuts fall elsewhere in each pass, so that what they miss averages out."""
        count = len(self.along_map)
        places = self.recombinations * (
            (1 - self.even_part) * self.along_map + self.even_part * np.arange(count) / count
        )
        cells = np.floor(self.along_map * self.heterozygotes * _LOCI_PER_HETEROZYGOTE + random.random())
        cuts = np.diff(cells, prepend=-1) > 0
        cuts[::WORD] = True
        ends = np.minimum(np.arange(_STEP, count + _STEP, _STEP), count)
        ends = ends[np.diff(np.floor(places[ends - 1] / _STRETCH + random.random()), append=np.inf) > 0]
        return PhasingRates(places, self.mismatch, _SHARE, np.flatnonzero(cuts), as_mask(cuts), ends.astype(np.int32))

    def updated(self, rates: PhasingRates, recombinations: float, mismatches: float, haplotypes: int) -> Self:
        """A step of expectation-maximisation, from the events that some haplotypes were seen to have."""
        ends = np.append(rates.loci[1:], len(rates.places)) - 1
        gaps = np.diff(rates.places[rates.loci] + rates.places[ends]) / 2
        expected = haplotypes * float(np.sum(gaps / (1 + gaps)))
        even_part = float(np.clip(_EVEN_PER_MISMATCH * mismatches / (recombinations + 1), *_EVEN_PART))
        scale = ((1 + even_part) * recombinations + 1) / (expected + 1)
        mismatch = float(np.clip(_MORE_MISMATCHES * mismatches / (haplotypes * len(rates.places)), *_MISMATCH))
        return replace(self, recombinations=self.recombinations * scale, mismatch=mismatch, even_part=even_part)
