from numpy.random import Generator

from csdtools.data.arrays import Float32, Float64, Int32, UInt32

class Pairwise:
    def __init__(self, leaves: int, starts: Float64, prior_rates: Float64) -> None: ...
    def sample(self, posteriors: Float32, random: Generator) -> tuple[Int32, Float64]: ...

class LeaveOneOut:
    def __init__(
        self, alleles: UInt32, missing: UInt32 | None, starts: Float64, prior_rates: Float64, least_level: int
    ) -> None: ...
    def sample(
        self, first_sites: Int32, thetas: Float64, rhos: Float64, random: Generator
    ) -> tuple[Int32, Float64]: ...
