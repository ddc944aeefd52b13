from csdtools.data.arrays import Bool, Float64, Int32, Int64, UInt8, UInt32

class MatchExtender:
    def __init__(
        self,
        alleles: UInt32,
        missing: UInt32 | None,
        exists: Bool,
        gains: Float64,
        classes: UInt8,
        costs: Float64,
        switch_cost: float,
        patience: float,
    ) -> None: ...
    def extend(self, pairs: Int32, site: int, lengths: Float64, shortest: float) -> Int32: ...
    def count_mismatches(self, pieces: Int32) -> Int64: ...
