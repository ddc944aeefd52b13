"""The records that imputation hands on, beside their table of probabilities."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from csdtools.data.arrays import Bool, Float32, Int16, Int64, UInt8, ragged_range

CERTAIN = 100  # A table of probabilities counts hundredths, as [ALT, haplotype].


@dataclass(frozen=True)
class ImputedRecords:
    positions: Int64
    spans: Int64
    labels: list[bytes]  # Each is ID, REF, ALT, QUAL and FILTER, joined by tabs.
    alts: Int64
    first_rows: Int64  # The table has a row for each ALT, and one for a record that has no ALT.
    sources: Int64  # Each record has this row of `unphased`, or -1 if it was not typed.
    patterns: Int64  # Each record has this row of `ploidies`.
    ploidies: UInt8  # [pattern, sample]
    unphased: Bool  # [source, sample]
    info: list[bytes] | None = None  # This is the text of each record's SVLEN, SVTYPE and PR, if any has some.
    empirical_r2: Float32 | None = None  # Each row of the table has its ER2 here, or NaN, if it was asked for.

    def __getitem__(self, chosen: Int64) -> Self:
        """Select some records, which still refer to the same tables."""
        places = chosen.tolist()
        return replace(
            self,
            positions=self.positions[chosen],
            spans=self.spans[chosen],
            labels=[self.labels[place] for place in places],
            alts=self.alts[chosen],
            first_rows=self.first_rows[chosen],
            sources=self.sources[chosen],
            patterns=self.patterns[chosen],
            info=self.info and [self.info[place] for place in places],
        )

    @property
    def rows(self) -> Int64:
        """The rows of the table that belong to these records, in order."""
        return ragged_range(self.first_rows, self.alts.clip(1))

    @property
    def num_alleles(self) -> Int16:
        return (self.alts + 1).astype(np.int16)
