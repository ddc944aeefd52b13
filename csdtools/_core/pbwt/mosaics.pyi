from csdtools._core.pbwt.orders import Orders
from csdtools.data.arrays import Int32, UInt32
from csdtools.methods.phase.cohort import Cohort

SLOTS: int

class Mosaics:
    def __init__(self, cohort: Cohort, depth: int, depth_in_doubt: int) -> None: ...
    def build(self, left: Orders, right: Orders, sample: int) -> None: ...
    def tables(self) -> tuple[Int32, Int32, UInt32]: ...
