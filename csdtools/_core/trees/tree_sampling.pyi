from numpy.random import Generator

from csdtools.data.arrays import Float32, Float64, Int32, UInt32
from csdtools.model.coalescent_prior import CoalescentPrior

class PairwiseSampler:
    def __init__(self, leaves: int, prior: CoalescentPrior) -> None: ...
    def sample(self, posteriors: Float32, random: Generator) -> tuple[Int32, Float64]: ...

class LeaveOneOutSampler:
    likelihoods: memoryview
    def __init__(
        self,
        alleles: UInt32,
        missing: UInt32 | None,
        prior: CoalescentPrior,
        least_level: int,
        visible: Float64 | None = None,
        miscalls: float = 0,
    ) -> None: ...
    def sample(
        self, first_sites: Int32, thetas: Float64, rhos: Float64, random: Generator
    ) -> tuple[Int32, Float64]: ...
