"""The rates of the phasing HMM, which are fitted as the passes go."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from csdtools.data.arrays import WORD, Float32, Float64, Int32, UInt32
from csdtools.data.bits import as_mask
from csdtools.methods.phase.cohort import Cohort

_STANDS_FOR = 2  # A donor's prior is that of so many haplotypes, as it was chosen for matching,
_DONOR_SHARE_RANGE = 1 / 256, 1 / 16  # but it stays within this range.
_ALL_ARE_DONORS = 64  # Among so few haplotypes none is passed over, and each stands only for itself.
_FIRST_GUESS = 0.02  # The fit starts from this many recombinations per heterozygote.
# A part of the recombinations is spread evenly over the markers, for errors in the map and in the donors' phase. It
# grows with the mismatches per recombination, since these also tell of short tracts such as gene conversions.
_EVEN_PART_RANGE = 0.12, 0.6
_EVEN_PER_MISMATCH = 3
_DISCOUNTS = (0.12, 0.4), (0.9, 0.7)  # At these even parts, the log odds of PP are multiplied by these factors.
_MISMATCH_INFLATION = 8  # Chosen donors have fewer mismatches than true relatives would.
_MISMATCH_RANGE = 1e-4, 0.03
# Loci begin at open links and at words, and at so many cuts per heterozygote or per recombination, whichever are fewer.
_LOCI_PER_HETEROZYGOTE = 0.7
_LOCI_PER_RECOMBINATION = 40
_CONTEXT = 0.5  # The HMM looks this many recombinations to each side of an open link.
_STRETCH = 0.1  # The PBWT keeps an order each time that this many recombinations have passed.
_UNLINKED = 1e7  # Two contigs are this many recombinations apart.
_PBWT_STEP = 8  # The PBWT sorts on this many markers at once.


@dataclass(frozen=True)
class PhasingRates:
    """The rates along the markers, and where one pass cuts the scaffold into loci and into stretches of the PBWT."""

    places: Float64  # [marker]: the distance from the start, in expected recombinations.
    mismatch: float
    share: float  # The prior probability of each donor.
    cuts: UInt32  # The columns that begin a locus.
    stretch_ends: Int32
    contexts: Int32  # [word, side]: the first word that a link in this one depends on, and the end of those words.


@dataclass(frozen=True)
class PhasingFit:
    heterozygotes: float  # The mean number in a sample.
    recombinations: float  # The expected number in a haplotype.
    mismatch: float = 1e-3
    even_part: float = _EVEN_PART_RANGE[0]

    @classmethod
    def start(cls, heterozygotes: float) -> Self:
        return cls(heterozygotes, 1 + _FIRST_GUESS * heterozygotes)

    def rates(self, cohort: Cohort, random: np.random.Generator) -> PhasingRates:
        """The cuts fall elsewhere in each pass, so that what they miss averages out."""
        along_map = (cohort.centimorgans - cohort.centimorgans[0]) / max(np.ptp(cohort.centimorgans), 1e-12)
        fractions = (1 - self.even_part) * along_map + self.even_part * np.arange(len(along_map)) / len(along_map)
        places = self.recombinations * fractions + _UNLINKED * cohort.contigs
        columns = cohort.marker_of
        loci = min(_LOCI_PER_HETEROZYGOTE * self.heterozygotes, _LOCI_PER_RECOMBINATION * self.recombinations)
        cells = np.floor(along_map[columns] * loci + random.random()) + cohort.contigs[columns]
        cuts = as_mask(np.diff(cells, prepend=-1) > 0)
        ends = _ends_of_steps(len(columns), _PBWT_STEP)
        ends = ends[np.diff(np.floor(places[columns[ends - 1]] / _STRETCH + random.random()), append=np.inf) > 0]
        word_starts = places[columns[::WORD]]
        word_ends = places[columns[_ends_of_steps(len(columns), WORD) - 1]]
        contexts = (
            np.searchsorted(word_ends, word_starts - _CONTEXT),
            np.searchsorted(word_starts, word_ends + _CONTEXT),
        )
        size = len(cohort.members)
        stands_for = np.clip(size / _ALL_ARE_DONORS, 1, _STANDS_FOR)
        share = float(np.clip(stands_for / size, *_DONOR_SHARE_RANGE))
        return PhasingRates(places, self.mismatch, share, cuts, ends, np.column_stack(contexts).astype(np.int32))

    def calibrated(self, doubts: Float32) -> Float32:
        """Discount the log odds of links. They are too bold, and more so where the donors fit the model badly."""
        power = np.float32(np.interp(self.even_part, *_DISCOUNTS))
        return np.asarray(doubts**power / (doubts**power + (1 - doubts) ** power), np.float32)

    def updated(self, recombinations: float, expected: float, mismatches: float, alleles: int, breaks: int) -> Self:
        """Take a step of expectation-maximisation, from the events that were counted among so many alleles.

        The present rates would give the `expected` number of recombinations. `breaks` lie between contigs.
        """
        even_part = float(np.clip(_EVEN_PER_MISMATCH * mismatches / (recombinations + 1), *_EVEN_PART_RANGE))
        scale = ((1 + even_part) * recombinations + 1) / (expected + 1)
        mismatch = float(np.clip(_MISMATCH_INFLATION * mismatches / alleles, *_MISMATCH_RANGE))
        # Where most matches outrun their contigs, few recombinations are seen, and each step would lower the rate.
        least = min(breaks / 2, _FIRST_GUESS * self.heterozygotes)
        fitted = max(self.recombinations * scale, least)
        return replace(self, recombinations=fitted, mismatch=mismatch, even_part=even_part)


def _ends_of_steps(count: int, step: int) -> Int32:
    return np.minimum(np.arange(step, count + step, step), count).astype(np.int32)
