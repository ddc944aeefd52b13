from ..arrays import Float32, UInt32
from ..phase.cohort import Cohort
from ..phase.rates import Rates
from .mosaics import Mosaics

class Tracer:
    def __init__(self, cohort: Cohort, mosaics: Mosaics) -> None: ...
    def use(self, rates: Rates) -> None: ...
    def trace(
        self, haplotypes: UInt32, filled: Float32 | None = None, copied: Float32 | None = None
    ) -> tuple[float, float]: ...
