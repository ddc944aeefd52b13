from csdtools.data.arrays import Float64, Int64

def decode(
    ahead: Float64, behind: Float64, prior: Float64, moves: Float64, move_at: Int64, log_scales: Float64
) -> tuple[Float64, Float64]: ...
