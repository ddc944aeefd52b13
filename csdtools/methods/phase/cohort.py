"""The haplotypes that are phased together, as the kernels read them. Allele 1 is the rarer one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools.data.arrays import Float64, Int32, Int64, UInt32, unpack_words
from csdtools.data.bits import as_mask, rows_by_column, word_middles
from csdtools.methods.phase.sets import PhaseSets

_TWIN_CM, _TWIN_WORDS = 1.0, 4  # the least stretch over which two samples are taken to share both haplotypes


def rare_limit(size: int) -> int:
    """The count up to which an allele's carriers are looked up, and it is not sorted on, among `size` haplotypes."""
    return min(max(size // 500, 2), 24)


@dataclass(frozen=True)
class Cohort:
    bits: UInt32  # [haplotype, word]: the samples', and then the panel's
    members: Int32  # the haplotypes that may be copied
    missing: UInt32  # [sample, word]
    known: UInt32  # heterozygotes that belong to a phase set
    tied: UInt32  # and keep their phase to the one of them before
    doubtful: UInt32  # heterozygotes whose link was in doubt in the last pass
    rare: UInt32  # [word]
    single: UInt32
    common: UInt32
    centimorgans: Float64
    carrier_starts: Int64  # per marker; only rare ones list their carriers, and a sample's haplotypes go together
    carriers: Int32
    surroundings: Int32  # [word, side]: the word before which a search for twins stops

    @classmethod
    def build(
        cls, bits: UInt32, members: Int32, missing: UInt32, counts: Int64, centimorgans: Float64, sets: PhaseSets
    ) -> Self:
        """Gives the bits the phase of the sets."""
        samples, markers = len(missing), len(counts)
        is_rare = counts <= rare_limit(len(members))
        rare, single = as_mask(is_rare), as_mask(counts == 1)
        sets.write(bits)
        known, tied = sets[counts[sets.markers] != 1].chains(samples, markers)
        carrying = bits & (rare & ~single)
        carrying[: 2 * samples] = np.repeat(carrying[: 2 * samples : 2] | carrying[1 : 2 * samples : 2], 2, axis=0)
        words = np.arange(len(rare))
        middles = word_middles(centimorgans)
        before = np.minimum(np.searchsorted(middles, middles - _TWIN_CM) - 1, words - _TWIN_WORDS)
        after = np.maximum(np.searchsorted(middles, middles + _TWIN_CM), words + _TWIN_WORDS)
        # Where one side is cut short by the window's end, the other decides.
        left, right = before >= -1, after <= len(words)
        before, after = np.where(left | ~right, before, words), np.where(right | ~left, after, words)
        surroundings = np.column_stack([before, after]).clip(-1, len(words)).astype(np.int32)
        return cls(
            *(bits, members, missing, known, tied, np.zeros_like(missing), rare, single, as_mask(~is_rare)),
            *(centimorgans, *rows_by_column(carrying, markers), surroundings),
        )

    @property
    def samples(self) -> int:
        return len(self.missing)

    def heterozygotes(self, samples: int | slice = slice(None)) -> UInt32:
        """The called ones."""
        own = self.bits[: 2 * self.samples]
        return np.asarray((own[::2][samples] ^ own[1::2][samples]) & ~self.missing[samples])

    def markers_in(self, mask: UInt32) -> Int32:
        return np.flatnonzero(unpack_words(mask, len(self.centimorgans))).astype(np.int32)
