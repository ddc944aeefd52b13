from collections.abc import Sequence

from csdtools.data.arrays import Float32, Int32, UInt32
from csdtools.model.pair import PairChain

DONORS: int

class DiploidDecoder:
    def __init__(self, chain: PairChain, shares: Sequence[float]) -> None: ...
    def decode(
        self, haplotypes: UInt32, seen: UInt32, unphased: UInt32, donors: Int32, alleles: UInt32
    ) -> tuple[float, Float32]: ...

def likeliest_donors(copied: Float32, widths: Int32) -> Int32: ...
