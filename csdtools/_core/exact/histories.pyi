from enum import IntEnum

from csdtools.data.arrays import Float64

class Proposal(IntEnum):
    GRIFFITHS_TAVARE = 0
    STEPHENS_DONNELLY = 1
    UNIFORM = 2
    CORRECTED = 3

class Sampler:
    # A GeneTree and its Paths.
    def __init__(
        self, tree: object, proposal: Proposal, theta: float, losses: Float64, paths: object = None
    ) -> None: ...
    def sample(self, count: int, seed: int) -> Float64: ...
