from csdtools.data.arrays import Float32, Float64, UInt8

INTERVALS: int

def log_likelihoods(
    symbols: UInt8, move_of: UInt8, emissions: Float32, moves: Float32, prior: Float32, chunk: int
) -> Float64: ...
def count(
    symbols: UInt8, move_of: UInt8, emissions: Float32, moves: Float32, prior: Float32, chunk: int
) -> tuple[Float32, Float32]: ...
