from csdtools.data.arrays import Float64, Int64

LANES: int

class ParitySystem:
    def __init__(self, lineages: Int64, moved: Int64, dropped: Int64) -> None: ...
    def advance(self, lengths: Float64, coalescence: Float64, migration: Float64, durations: Float64) -> None: ...
