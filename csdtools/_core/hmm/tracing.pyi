from csdtools._core.pbwt.mosaics import Mosaics
from csdtools.data.arrays import Float32, UInt32
from csdtools.methods.phase.cohort import Cohort
from csdtools.methods.phase.rates import PhasingRates

class Tracer:
    def __init__(self, cohort: Cohort, mosaics: Mosaics) -> None: ...
    def use(self, rates: PhasingRates) -> None: ...
    def trace(
        self, haplotypes: UInt32, filled: Float32 | None = None, copied: Float32 | None = None
    ) -> tuple[float, float]: ...
