import numpy as np
from numpy.typing import NDArray

from csdtools.data.arrays import Float32, Float64, Int64, UInt8

BASE: np.dtype[np.void]
DAMAGE_SHAPE: tuple[int, int, int]

class PileupReader:
    is_cram: bool
    other_bases: int
    def __init__(self, path: bytes) -> None: ...
    def contig_lengths(self) -> dict[bytes, int]: ...
    def read_groups(self) -> dict[bytes, bytes | None]: ...
    def load(self, index: bytes, fasta: bytes) -> None: ...
    def pile_up(
        self, contig: bytes, positions: Int64, alleles: UInt8, groups: list[bytes], stray_group: int, damage: Int64
    ) -> NDArray[np.void]: ...

def weigh_bases(
    bases: NDArray[np.void], first_allele: Int64, alleles: UInt8, damage: Float64
) -> tuple[Float32, Float32]: ...
