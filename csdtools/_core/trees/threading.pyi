from csdtools._core.trees.graph import GrowingGraph
from csdtools.data.arrays import Float32, Float64, Int32, UInt32

TIME_POINTS: int
DONORS: int

def earlier_neighbours(orders: Int32, first: int) -> Int32: ...

class Threader:
    graph: GrowingGraph
    miscalls: int
    def __init__(
        self,
        alleles: UInt32,
        missing: UInt32 | None,
        places: Float64,
        derived: Float32,
        floors: Float32,
        false_length: float,
        seed: int,
    ) -> None: ...
    def follow(self, guided: UInt32, guide: Float32, leaves: int) -> None: ...
    def mutations(self) -> tuple[Int32, Int32, Int32]: ...
    def thread(
        self, grid: Float32, candidates: Int32, stride: int, miscall_rate: float, guide_weight: float
    ) -> None: ...
