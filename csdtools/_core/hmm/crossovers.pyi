from csdtools.data.arrays import Float32, Float64, Int32, UInt32

QUERIES_AT_ONCE: int

class CrossoverCounter:
    def __init__(self, capacity: int) -> None: ...
    def add(
        self,
        alleles: UInt32,
        missing: UInt32 | None,
        first: int,
        places: Float64,
        draws: Int32,
        donors: int,
        prior: Float32,
        ages: Float32,
        mismatches: Float32,
        densities: Float64,
        expected_counts: Float64 | None,
    ) -> None: ...
