"""The rates of the phasing HMM, which are fitted as the passes go."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from csdtools.data.arrays import WORD, Float64, Int32, Int64, UInt32
from csdtools.data.bits import as_mask
from csdtools.model.one_interval import recombination_probability

_DONOR_SHARE = 1 / 256  # A donor's prior is high, as it was chosen for matching and stands for others like it.
_FIRST_GUESS = 0.02  # The fit starts from this many recombinations per heterozygote.
# A part of the recombinations is spread evenly over the markers, for errors in the map and in the donors' phase. It
# grows with the mismatches per recombination, since these also tell of short tracts such as gene conversions.
_EVEN_PART_RANGE = 0.12, 0.6
_EVEN_PER_MISMATCH = 3
_MISMATCH_INFLATION = 8  # Chosen donors have fewer mismatches than true relatives would.
_MISMATCH_RANGE = 1e-4, 0.03
_LOCI_PER_HETEROZYGOTE = 0.7  # These are added to the loci that begin at heterozygotes and at words.
_STRETCH = 0.06  # The PBWT keeps an order each time that this many recombinations have passed.
_UNLINKED = 1e7  # Two contigs are this many recombinations apart.
_PBWT_STEP = 8  # The PBWT sorts on this many markers at once.


@dataclass(frozen=True)
class PhasingRates:
    """The rates along the markers, and where one pass cuts the markers into loci and into stretches of the PBWT."""

    places: Float64  # [marker]: the distance from the start, in expected recombinations.
    mismatch: float
    share: float  # The prior probability of each donor.
    loci: Int64  # The first marker of each locus.
    cuts: UInt32  # The same markers, as bits.
    stretch_ends: Int32


@dataclass(frozen=True)
class PhasingFit:
    along_map: Float64  # [marker]: the place on the genetic map, scaled to run from zero to one.
    breaks: Int32  # The markers that begin another contig.
    heterozygotes: float  # The mean number in a sample.
    recombinations: float  # The expected number in a haplotype.
    mismatch: float = 1e-3
    even_part: float = _EVEN_PART_RANGE[0]

    @classmethod
    def start(cls, centimorgans: Float64, breaks: Int32, heterozygotes: float) -> Self:
        along_map = (centimorgans - centimorgans[0]) / max(np.ptp(centimorgans), 1e-12)
        return cls(along_map, breaks, heterozygotes, 1 + _FIRST_GUESS * heterozygotes)

    def rates(self, random: np.random.Generator) -> PhasingRates:
        """The cuts fall elsewhere in each pass, so that what they miss averages out."""
        count = len(self.along_map)
        fractions = (1 - self.even_part) * self.along_map + self.even_part * np.arange(count) / count
        places = self.recombinations * fractions + _UNLINKED * np.searchsorted(self.breaks, np.arange(count), "right")
        cells = np.floor(self.along_map * self.heterozygotes * _LOCI_PER_HETEROZYGOTE + random.random())
        cuts = np.diff(cells, prepend=-1) > 0
        cuts[::WORD] = True
        cuts[self.breaks] = True
        ends = np.minimum(np.arange(_PBWT_STEP, count + _PBWT_STEP, _PBWT_STEP), count)
        ends = ends[np.diff(np.floor(places[ends - 1] / _STRETCH + random.random()), append=np.inf) > 0]
        loci = np.flatnonzero(cuts)
        return PhasingRates(places, self.mismatch, _DONOR_SHARE, loci, as_mask(cuts), ends.astype(np.int32))

    def updated(self, rates: PhasingRates, recombinations: float, mismatches: float, haplotypes: int) -> Self:
        """Take a step of expectation-maximisation, from the events that were counted in some haplotypes."""
        ends = np.append(rates.loci[1:], len(rates.places)) - 1
        gaps = np.diff(rates.places[rates.loci] + rates.places[ends]) / 2
        # Every haplotype takes a new donor at each break, which says nothing of the rate.
        expected = haplotypes * max(float(recombination_probability(gaps).sum()) - len(self.breaks), 0)
        recombinations = max(recombinations - haplotypes * len(self.breaks), 0)
        even_part = float(np.clip(_EVEN_PER_MISMATCH * mismatches / (recombinations + 1), *_EVEN_PART_RANGE))
        scale = ((1 + even_part) * recombinations + 1) / (expected + 1)
        inflated = _MISMATCH_INFLATION * mismatches / (haplotypes * len(rates.places))
        mismatch = float(np.clip(inflated, *_MISMATCH_RANGE))
        return replace(self, recombinations=self.recombinations * scale, mismatch=mismatch, even_part=even_part)
