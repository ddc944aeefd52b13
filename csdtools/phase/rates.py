"""The rates of the phasing HMM, which are fitted as the passes go."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import Float64, Int32, Int64, UInt32
from ..haplotypes import WORD
from .bits import as_mask

_SHARE = 1 / 256  # a donor's prior: it was chosen for matching, and stands for others like it
_FIRST_GUESS = 0.02  # recombinations per heterozygote
_EVEN_PART = 0.25  # of the recombinations, spread over the markers: for errors in the map and in the donors' phase
# Chosen donors fit better than the haplotype's true relatives would, so the counts that they give are raised.
_MORE_RECOMBINATIONS, _MORE_MISMATCHES = 1.2, 8
_MISMATCH = 1e-4, 0.03
_LOCI_PER_HETEROZYGOTE = 0.7  # besides those that heterozygotes and words start
_STRETCH = 0.04  # recombinations between two orders of the PBWT
_STEP = 8  # markers that the PBWT sorts at once


@dataclass(frozen=True)
class Rates:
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
    mismatch: float

    @classmethod
    def start(cls, centimorgans: Float64, heterozygotes: float) -> Self:
        along_map = (centimorgans - centimorgans[0]) / max(np.ptp(centimorgans), 1e-12)
        return cls(along_map, heterozygotes, 1 + _FIRST_GUESS * heterozygotes, 1e-3)

    def rates(self, random: np.random.Generator) -> Rates:
        """The cuts fall elsewhere in each pass, so that what they miss averages out."""
        count = len(self.along_map)
        places = self.recombinations * ((1 - _EVEN_PART) * self.along_map + _EVEN_PART * np.arange(count) / count)
        cells = np.floor(self.along_map * self.heterozygotes * _LOCI_PER_HETEROZYGOTE + random.random())
        cuts = np.diff(cells, prepend=-1) > 0
        cuts[::WORD] = True
        ends = np.minimum(np.arange(_STEP, count + _STEP, _STEP), count)
        ends = ends[np.diff(np.floor(places[ends - 1] / _STRETCH + random.random()), append=np.inf) > 0]
        return Rates(places, self.mismatch, _SHARE, np.flatnonzero(cuts), as_mask(cuts), ends.astype(np.int32))

    def updated(self, rates: Rates, recombinations: float, mismatches: float, haplotypes: int) -> Self:
        """A step of expectation-maximisation, from the events that some haplotypes were seen to have."""
        ends = np.append(rates.loci[1:], len(rates.places)) - 1
        gaps = np.diff(rates.places[rates.loci] + rates.places[ends]) / 2
        expected = haplotypes * float(np.sum(gaps / (1 + gaps)))
        scale = (_MORE_RECOMBINATIONS * recombinations + 1) / (expected + 1)
        mismatch = _MORE_MISMATCHES * mismatches / (haplotypes * len(rates.places))
        return replace(self, recombinations=self.recombinations * scale, mismatch=float(np.clip(mismatch, *_MISMATCH)))
