from csdtools.data.arrays import Float32, Float64, Int32
from csdtools.inference.pairwise.hmm_tables import PairHmmTables

INTERVALS: int

class CoalescenceDecoder:
    def __init__(self, tables: PairHmmTables, wanted: Int32) -> None: ...
    def decode(self, pairs: Int32, posteriors: Float32, counts: Float32 | None = None) -> float: ...

def describe(posteriors: Float32, log_means: Float64, log_edges: Float64) -> Float32: ...
