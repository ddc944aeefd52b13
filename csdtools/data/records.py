"""A run of output records: what imputation hands to the writer beside its table of probabilities."""

from dataclasses import dataclass
from typing import Protocol

from csdtools.data.arrays import Bool, Int64, UInt8


@dataclass(frozen=True)
class ImputedRecords:
    positions: Int64
    spans: Int64
    labels: list[bytes]  # ID, REF, ALT, QUAL and FILTER, joined by tabs
    alts: Int64
    first_rows: Int64  # in the table, which has a row per ALT, and one for a record that has none
    sources: Int64  # the row of `unphased`, or -1 if the record was not typed
    patterns: Int64  # the row of `ploidies`
    ploidies: UInt8  # [pattern, sample]
    unphased: Bool  # [source, sample]


class RecordWriter(Protocol):
    def encode(self, contig: str, records: ImputedRecords, probabilities: UInt8) -> list[bytes]:
        """Threads may call this at once."""

    def write(self, pieces: list[bytes]) -> None:
        """What was encoded, in order."""
