from csdtools.data.arrays import Float64, Int64, UInt8

class PileupReader:
    is_cram: bool
    is_deaminated: bool
    fitting_bases: int
    other_bases: int
    def __init__(self, path: bytes) -> None: ...
    def contig_lengths(self) -> dict[bytes, int]: ...
    def read_groups(self) -> dict[bytes, bytes | None]: ...
    def load(self, index: bytes, fasta: bytes) -> None: ...
    def pile_up(
        self,
        contig: bytes,
        positions: Int64,
        first_allele: Int64,
        bases: UInt8,
        samples: dict[bytes, int] | None,
        chances: Float64,
    ) -> None: ...
