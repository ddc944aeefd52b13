from collections.abc import Iterable
from enum import IntEnum

from csdtools.data.arrays import Float64, Int8

MOST_ALLELES: int

class Coalescence(IntEnum):
    ANY = 0
    OVERLAPPING = 1
    NONE = 2

class System:
    def __init__(
        self,
        trunk: Float64,
        counts: Float64,
        demes: object,  # Demes of the model
        rates: tuple[Float64, Float64, Float64, Float64],
        places: Float64,
        coalescence: Coalescence,
        capacity: int,
    ) -> None: ...
    def solve(self, configurations: Iterable[Int8]) -> Float64 | None: ...
