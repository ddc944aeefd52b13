from csdtools.data.arrays import Float32, Float64, Int32, UInt32

INTERVALS: int
QUERIES_AT_ONCE: int
MOST_DONORS: int

class Counter:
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
        lessons: Float64 | None,
    ) -> None: ...
