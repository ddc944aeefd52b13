from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from csdtools._core.hmm.pair import DiploidDecoder
from csdtools._core.pbwt.orders import Orders
from csdtools.data.arrays import Float64, Int32, Int64, UInt8, UInt32, UInt64
from csdtools.methods.phase.cohort import Cohort
from csdtools.methods.phase.passes import Ledger
from csdtools.methods.phase.rates import PhasingRates

PADDING: int
ROLES: tuple[int, int, int]

class SamplePhaser:
    def __init__(self, cohort: Cohort, ledger: Ledger) -> None: ...
    def use(
        self, rates: PhasingRates, left: Orders, right: Orders, depth: int, depth_in_doubt: int, cutoff: float
    ) -> None: ...
    def release(self) -> None: ...
    def tie(self, samples: Int64, markers: Int64, is_tied: UInt8) -> None: ...
    def draw(
        self,
        samples: Int64,
        seeds: UInt64,
        is_pilot: UInt8,
        is_full: bool,
        is_voting: bool,
        bits: UInt32,
        rare_alleles: UInt8,
    ) -> Float64: ...
    def count_votes(self, samples: Int64, passes: int) -> None: ...
    def finish(
        self, samples: Int64, bits: UInt32, rare_alleles: UInt8, decoder: Callable[[], DiploidDecoder]
    ) -> NDArray[np.void]: ...
    def mosaics_of(self, number: int) -> tuple[Int32, Int32, UInt32]: ...
