from csdtools.data.arrays import Float64, Int64, UInt64

def r_squared(
    positions: Int64, pieces: Int64, carriers: UInt64, known: UInt64, lags: Int64, ends: Float64
) -> Float64: ...
