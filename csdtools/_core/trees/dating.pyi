from csdtools.data.arrays import Float64, Int32

def meeting_nodes(edges: Int32, sites: Int32, leaves: Int32, nodes: int) -> Int32: ...
def sample_times(
    start: Float64,
    leaves: int,
    firsts: Int32,
    neighbours: Int32,
    terms: Float64,
    priors: Float64,
    sweeps: int,
    seed: int,
) -> Float64: ...
