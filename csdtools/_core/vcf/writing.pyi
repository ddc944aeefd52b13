from collections.abc import Callable, Sequence

from csdtools.data.arrays import Int64, UInt8
from csdtools.data.records import ImputedRecords

class Encoder:
    def __init__(
        self, site_header: bytes, fields: Sequence[str], binary: bool, samples: int, max_alleles: int
    ) -> None: ...
    def contig_number(self, contig: bytes) -> int: ...
    def encode(
        self,
        contig: bytes,
        records: ImputedRecords,
        table: UInt8,
        piece_size: int,
        finish: Callable[[memoryview, slice, Int64], bytes],
    ) -> list[bytes]: ...
