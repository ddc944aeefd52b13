from csdtools.data.arrays import Bool, Float32

def log_likelihood(
    likelihoods: Float32,
    breaks: Float32,
    stay: Float32,
    exchanges: Float32,
    proportions: Float32,
    forwards: Float32 | None = None,
) -> float: ...
def decode(
    likelihoods: Float32, breaks: Float32, stay: Float32, exchanges: Float32, proportions: Float32
) -> tuple[Float32, Bool]: ...
