"""Where the rows to be imputed lie among the markers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Float32, Int32
from ..haplotypes import PADDING, Haplotypes


@dataclass(frozen=True)
class Layout:
    """The panel's rows, and its columns of dense bits, placed in units of markers."""

    haplotypes: Haplotypes
    place: Float32
    sparse_frequency: Float32  # zero for dense rows
    column_place: Float32
    column_frequency: Float32
    first_row: Int32  # per marker, the first at or after it; then the number of rows
    first_column: Int32

    @classmethod
    def build(cls, haplotypes: Haplotypes, site_places: Float32, markers: int) -> Self:
        place, frequency = site_places[haplotypes.row_sites], haplotypes.frequencies
        used = haplotypes.dense_rows != PADDING
        column_place = np.where(used, place[haplotypes.dense_rows], -2).astype(np.float32)
        edges = np.arange(markers + 1)
        return cls(
            haplotypes,
            place,
            frequency * haplotypes.is_sparse,
            column_place,
            frequency[haplotypes.dense_rows] * used,
            np.searchsorted(place, edges).astype(np.int32),
            np.searchsorted(np.maximum.accumulate(column_place), edges).astype(np.int32),
        )
