from csdtools.data.arrays import Float32, Float64, Int32

LEVELS: int

def decode(likelihoods: Float32, prior: Float32, moves: Float32, draws: Float64) -> tuple[Float32, Int32]: ...
