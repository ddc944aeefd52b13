"""The ancestral alleles of one contig, by position."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools.data.arrays import Int16, Int64, offsets
from csdtools.data.haplotypes import MISSING


@dataclass(frozen=True)
class AncestralPositions:
    positions: Int64
    alleles: Int16  # REF is 0, and the ALTs count on from 1 through all the records at a position.

    @classmethod
    def of_records(cls, positions: Int64, num_alleles: Int64, alleles: Int64) -> Self:
        """Each record has the number of its ancestral allele, or MISSING. The records are sorted."""
        alts_before = offsets(num_alleles - 1)
        earlier_here = alts_before[:-1] - alts_before[np.searchsorted(positions, positions)]
        numbers = np.where(alleles > 0, alleles + earlier_here, alleles)
        is_known = alleles != MISSING
        return cls(positions[is_known], numbers[is_known].astype(np.int16))

    def at(self, positions: Int64) -> Int16:
        """Give the allele at each position, or MISSING. The first record that names one decides."""
        places = np.searchsorted(self.positions, positions)
        is_known = np.concatenate([self.positions, [-1]])[places] == positions
        alleles = np.full(len(positions), MISSING, np.int16)
        alleles[is_known] = self.alleles[places[is_known]]
        return alleles
