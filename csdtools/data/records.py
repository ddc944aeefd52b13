"""The records that imputation hands on, beside their table of probabilities."""

from dataclasses import dataclass

import numpy as np

from csdtools.data.arrays import Bool, Int16, Int64, UInt8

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

    @property
    def num_alleles(self) -> Int16:
        return (self.alts + 1).astype(np.int16)
