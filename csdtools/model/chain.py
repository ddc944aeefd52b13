"""The tables of the HMM along a run of two-allele markers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Float32, Float64
from .times import TimeGrid

UNKNOWN = 2  # beside alleles 0 and 1, in a haplotype and as a donor's allele
REST = 3  # as a donor's allele: that of any haplotype without a slot
REST_SLOT, EMPTY_SLOT = -1, -2  # beside haplotype numbers in a table of donors


@dataclass(frozen=True)
class Chain:
    """What the kernel needs. Transitions are those into each marker from the one before."""

    prior: Float32  # [interval]
    stay: Float32  # [marker, interval]
    jump: Float32  # [marker, from interval, to interval]
    emission: Float32  # [marker, allele or UNKNOWN, donor's allele, UNKNOWN or REST, interval]

    @classmethod
    def build(cls, grid: TimeGrid, recombination: Float64, emission: Float64) -> Self:
        """`recombination` is the scaled rate before each marker; the first is not used."""
        tables = grid.prior, grid.survival(recombination), grid.jumps(recombination), emission
        return cls(*(np.ascontiguousarray(table, np.float32) for table in tables))


def emissions(grid: TimeGrid, frequencies: Float64, mutation: float, error: float = 0.0) -> Float64:
    """Emissions when a mutation or a miscall draws a new allele, which is 1 with the marker's frequency.

    Frequencies of one half, with twice the scaled rate, give the thesis's model: each allele mutates to the other.
    """
    faithful = (1 - error) * grid.survival(mutation)
    drawn = np.stack([1 - frequencies, frequencies], axis=1)[:, :, None, None]
    table = np.ones((len(frequencies), 3, 4, len(faithful)))
    table[:, :UNKNOWN, :UNKNOWN] = (1 - faithful) * drawn + faithful * np.eye(2)[:, :, None]
    table[:, :UNKNOWN, UNKNOWN:] = drawn
    return table
