from csdtools.data.arrays import Int16, Int64, UInt8, UInt16

class AncestryEncoder:
    def __init__(self, site_header: bytes, binary: bool) -> None: ...
    def encode(
        self,
        sites: list[bytes],
        calls: Int16,
        unphased: UInt8,
        bins: Int64,
        thousandths: UInt16,
        is_exchanged: UInt8,
    ) -> bytes: ...
