from ..arrays import Float32, Float64, Int8, Int32

def rates_by_number() -> Float64: ...

class Particles:
    def __init__(
        self,
        haplotypes: Int8,
        places: Float64,
        rates: tuple[Float64, Float64, Float64, Float64],
        tables: tuple[Float64, Float32, Float32, Float32],
        size: int,
        reusing: bool,
    ) -> None: ...
    def start(self, seed: int) -> tuple[float, int]: ...
    def advance(self, alleles: int, log_weights: Float64, log_guesses: Float64 | None = None) -> None: ...
    def choose(self, parents: Int32) -> None: ...
