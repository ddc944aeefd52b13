from csdtools.data.arrays import Int32, UInt32

class Orders:
    def __init__(
        self, bits: UInt32, members: Int32, targets: int, sorted_on: UInt32, ends: Int32, from_right: bool
    ) -> None: ...
    def sorted_haplotypes(self) -> Int32: ...
