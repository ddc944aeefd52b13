from collections.abc import Callable, Sequence

from csdtools.data.arrays import Int16, UInt8

ORDER_EXCHANGED: int

class Editor:
    def __init__(
        self,
        header: bytes,
        from_binary: bool,
        to_binary: bool,
        chosen: Sequence[int],
        columns: int,
        confidence_name: bytes,
        marks_fills: bool,
        anew: bool,
    ) -> None: ...
    def with_counts(
        self, original: bytes, names: Sequence[str], recount: Callable[[str, list[float]], list[float] | None]
    ) -> bytes: ...
    def encode(
        self, originals: list[bytes], calls: Int16, changes: UInt8 | None, confidence: UInt8 | None
    ) -> bytes: ...

def has_long_number(line: bytes) -> bool: ...
