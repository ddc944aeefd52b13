from collections.abc import Callable, Sequence

from csdtools.data.arrays import UInt8
from csdtools.data.records import ImputedRecords

def build_index(path: bytes, index_path: bytes, binary: bool, tabix: bool, threads: int) -> bool: ...

class Encoder:
    def __init__(
        self, site_header: bytes, fields: Sequence[str], binary: bool, samples: int, max_alleles: int
    ) -> None: ...
    def encode(
        self,
        contig: bytes,
        records: ImputedRecords,
        table: UInt8,
        piece_size: int,
        finish: Callable[[memoryview], bytes],
    ) -> list[bytes]: ...
