"""The tables of the HMM along a run of two-allele markers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools.data.arrays import WORD, Float32, Float64, Int32, Int64
from csdtools.model.times import TimeGrid

UNKNOWN = 2  # This stands beside alleles 0 and 1, in a haplotype and in a donor.
REST = 3  # As a donor's allele, this stands for that of any haplotype without a slot.
REST_SLOT = -1  # These two stand beside the numbers of haplotypes in a table of donors.
EMPTY_SLOT = -2


@dataclass(frozen=True)
class Chain:
    """The tables that the kernel needs. A locus is a run of markers, and its transitions lead into it."""

    first_marker: Int32  # [locus], and then the number of markers
    prior: Float32  # [interval]
    stay: Float32  # [locus, interval]
    jump: Float32  # [locus, from interval, to interval]
    emission: Float32  # [marker, allele or UNKNOWN, donor's allele or UNKNOWN or REST, interval or one for all]

    @classmethod
    def build(cls, grid: TimeGrid, recombination: Float64, emission: Float64, loci: Int64 | None = None) -> Self:
        """`recombination` is the scaled rate before each locus. `loci` are their first markers, by default all."""
        first_marker = np.append(np.arange(len(emission)) if loci is None else loci, len(emission))
        tables = grid.prior, grid.survival(recombination), grid.jumps(recombination), emission
        return cls(first_marker.astype(np.int32), *(np.ascontiguousarray(table, np.float32) for table in tables))


def join_markers(places: Float64, reach: float) -> Int64:
    """Return the first markers of loci that are less than `reach` long and stay within the kernel's blocks."""
    starts = np.arange(len(places)) % WORD == 0
    starts[1:] |= np.diff(places // reach) > 0 if reach else True
    return np.flatnonzero(starts)


def emissions(frequencies: Float64, faithful: Float64) -> Float64:
    """Tabulate emissions. A copy that is not faithful draws a new allele, which is 1 with the marker's frequency.

    `faithful` is given per interval, or once for all. The thesis's model, in which each allele mutates to the other,
    has frequencies of one half and the survival at twice the scaled mutation rate.
    """
    drawn = np.stack([1 - frequencies, frequencies], axis=1)[:, :, None, None]
    table = np.ones((len(frequencies), 3, 4, len(faithful)))
    table[:, :UNKNOWN, :UNKNOWN] = (1 - faithful) * drawn + faithful * np.eye(2)[:, :, None]
    table[:, :UNKNOWN, UNKNOWN:] = drawn
    return table
