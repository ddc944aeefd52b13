from csdtools.data.arrays import Float32, Float64, Int8

def rates_by_number() -> Float64: ...

class ArgSampler:
    def __init__(
        self,
        haplotypes: Int8,
        places: Float64,
        rates: tuple[Float64, Float64, Float64, Float64],
        tables: tuple[Float64, Float32, Float32, Float32],
        reusing: bool,
    ) -> None: ...
    def sample(self, count: int, seed: int) -> Float64: ...
