from enum import IntEnum

from csdtools.data.arrays import Float64

class Proposal(IntEnum):
    GRIFFITHS_TAVARE = 0
    STEPHENS_DONNELLY = 1
    UNIFORM = 2
    CORRECTED = 3

class GeneTreeSampler:
    # The tree is a GeneTree, and the paths are its PathTables.
    def __init__(
        self, tree: object, proposal: Proposal, theta: float, mutation_logs: Float64, paths: object = None
    ) -> None: ...
    def sample(self, count: int, seed: int) -> Float64: ...
