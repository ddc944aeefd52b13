from csdtools.data.arrays import Float32, Float64, Int32, UInt32

class Painter:
    def __init__(
        self,
        panel: UInt32,
        panel_unknown: UInt32 | None,
        step_starts: Int32,
        slot_starts: Int32,
        stay: Float32,
        emissions: Float32,
    ) -> None: ...
    def load(self, alleles: UInt32, observed: UInt32, donors: Int32) -> None: ...
    def paint(self, weights: Float32) -> Float32: ...
    def count(self, weights: Float32, shares: Float32) -> tuple[Float64, Float64]: ...
