"""The haplotypes that are phased together, as the kernels read them. Allele 1 is the rarer one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools.data.arrays import WORD, Float64, Int32, Int64, UInt32, unpack_words
from csdtools.data.bits import as_mask, rows_by_column, word_middles
from csdtools.methods.phase.sets import PhaseSets

# Two samples count as twins if they share both haplotypes over a stretch that is at least this long in both units.
_TWIN_CM = 1.0
_TWIN_WORDS = 4


def rare_limit(haplotypes: int) -> int:
    """Alleles up to this count are rare: their carriers are looked up, and the PBWT does not sort on them."""
    return min(max(haplotypes // 500, 2), 24)


@dataclass(frozen=True)
class Cohort:
    bits: UInt32  # [haplotype, word]: the samples come first, and then the panel.
    members: Int32  # The haplotypes that may be copied.
    missing: UInt32  # [sample, word], as are the next three.
    known: UInt32  # The heterozygotes that belong to a phase set.
    tied: UInt32  # The known heterozygotes that must keep their phase to the known one before.
    doubtful: UInt32  # The heterozygotes whose link was in doubt in the last pass.
    rare: UInt32  # [word], as are the next three.
    singletons: UInt32
    common: UInt32
    breaks: UInt32  # The markers that have no linkage to the one before.
    centimorgans: Float64
    carrier_starts: Int64  # [marker]: where its list begins in `carriers`. Only rare markers have one.
    carriers: Int32  # Both haplotypes of a sample that carries the allele are listed.
    surroundings: Int32  # [word, side]: the word before which a search for twins stops.

    @classmethod
    def build(
        cls,
        bits: UInt32,
        members: Int32,
        missing: UInt32,
        counts: Int64,
        centimorgans: Float64,
        sets: PhaseSets,
        contigs: Int64,
    ) -> Self:
        """The bits are changed in place, to have the phase of the sets. `contigs` numbers each marker's contig."""
        size = 2 * len(missing)
        is_rare = counts <= rare_limit(len(members))
        sets.write(bits)
        known, tied = sets[counts[sets.markers] != 1].chains(len(missing), len(counts))
        carrying = bits & as_mask(is_rare & (counts != 1))
        carrying[:size] = np.repeat(carrying[:size:2] | carrying[1:size:2], 2, axis=0)
        carrier_starts, carriers = rows_by_column(carrying, len(counts))
        return cls(
            bits=bits,
            members=members,
            missing=missing,
            known=known,
            tied=tied,
            doubtful=np.zeros_like(missing),
            rare=as_mask(is_rare),
            singletons=as_mask(counts == 1),
            common=as_mask(~is_rare),
            breaks=as_mask(np.diff(contigs, prepend=contigs[0]) > 0),
            centimorgans=centimorgans,
            carrier_starts=carrier_starts,
            carriers=carriers,
            surroundings=_twin_surroundings(centimorgans, contigs),
        )

    @property
    def samples(self) -> int:
        return len(self.missing)

    def haplotypes(self, sample: int) -> UInt32:
        return self.bits[2 * sample : 2 * sample + 2]

    def heterozygotes(self, samples: int | slice = slice(None)) -> UInt32:
        """Missing calls are left out."""
        target = self.bits[: 2 * self.samples]
        return np.asarray((target[::2][samples] ^ target[1::2][samples]) & ~self.missing[samples])

    def markers_in(self, mask: UInt32) -> Int32:
        return np.flatnonzero(unpack_words(mask, len(self.centimorgans))).astype(np.int32)


def _twin_surroundings(centimorgans: Float64, contigs: Int64) -> Int32:
    middles = word_middles(centimorgans)
    words = np.arange(len(middles))
    before = np.minimum(np.searchsorted(middles, middles - _TWIN_CM) - 1, words - _TWIN_WORDS)
    after = np.maximum(np.searchsorted(middles, middles + _TWIN_CM), words + _TWIN_WORDS)
    contig_of_word = contigs[::WORD]
    start = np.searchsorted(contig_of_word, contig_of_word) - 1
    end = np.searchsorted(contig_of_word, contig_of_word, side="right")
    # Where the end of the window or the contig cuts one side short, only the other side is searched.
    fits_left = before >= start
    fits_right = after <= end
    before = np.where(fits_left | ~fits_right, before, words)
    after = np.where(fits_right | ~fits_left, after, words)
    return np.column_stack([np.maximum(before, start), np.minimum(after, end)]).astype(np.int32)
