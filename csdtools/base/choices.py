"""The choices, defaults and limits that users meet. This module loads nothing heavy, so that --help is instant."""

from enum import StrEnum
from pathlib import Path
from typing import Self

DEFAULT_PASSES = 14
MOST_PASSES = 60  # The votes of more passes of phasing would overflow.
DEFAULT_INTERVALS = 16
MOST_INTERVALS = 1024
LOWEST_THETA = 1e-12  # Beyond these two rates per base, a float loses the digits that matter.
HIGHEST_RATE = 1e9
DEFAULT_ORDERINGS = 20  # PAC averages over as many orderings as Li and Stephens used.
MOST_SAMPLES = 2_000_000
MOST_TREE_SAMPLES = 400
MOST_DEMES = 64
MOST_FITTED_DEMES = 32
MOST_DEMES_IN_PAIRS = 6  # With more demes than this, all pairs share one rate of migration.
HIGHEST_MIGRATION = 1e7
IMPORTANCE_ESS = 1000
HISTORY_ESS = 10_000
TRUSTED_ESS = 100
MOST_SEQUENCES = 20_000  # These two limit a locus under infinite sites.
MOST_SEGREGATING = 5000


class OutputType(StrEnum):
    VCF = "v"
    COMPRESSED_VCF = "z"
    BCF = "b"
    UNCOMPRESSED_BCF = "u"

    @classmethod
    def from_name(cls, path: Path) -> Self:
        return cls({".bcf": "b", ".gz": "z", ".bgz": "z"}.get(path.suffix.lower(), "v"))

    @classmethod
    def of(cls, path: Path, asked: str) -> Self:
        """Settle the type as bcftools does: a name that states the format prevails over the letter that was asked."""
        name = path.name.lower()
        if name.endswith((".vcf", ".vcf.gz", ".vcf.bgz")) or (name.endswith(".bcf") and asked != "u"):
            return cls.from_name(path)
        return cls(asked) if asked else cls.from_name(path)

    @property
    def is_binary(self) -> bool:
        return self in "bu"

    @property
    def is_compressed(self) -> bool:
        return self in "zb"


class IndexFormat(StrEnum):
    CSI = "csi"
    TBI = "tbi"


class MapFormat(StrEnum):
    PLINK = "plink"
    SHAPEIT = "shapeit"
    HAPMAP = "hapmap"
    RELATE = "relate"
    MINIMAC = "minimac"
    BEDGRAPH = "bedgraph"
    PYRHO = "pyrho"


class CsdName(StrEnum):
    SMC = "smc"
    FD = "fd"
    LS = "ls"
    SD = "sd"
    PS = "ps"
    LC = "lc"
    NC = "nc"
    NC_A = "nc-a"
    TRUE = "true"

    @property
    def is_linear(self) -> bool:
        """Whether the time that it takes is linear in the number of loci."""
        return self in (CsdName.SMC, CsdName.FD, CsdName.LS, CsdName.SD)

    @property
    def has_demes(self) -> bool:
        return self not in (CsdName.FD, CsdName.LS, CsdName.SD, CsdName.NC_A)


class Method(StrEnum):
    CONDITIONAL = "conditional"
    PAC = "pac"
    LCL = "lcl"
    PCL = "pcl"
    EXACT = "exact"
    IMPORTANCE = "importance"


class HistoryMethod(StrEnum):
    EXACT = "exact"
    GT = "gt"
    SD = "sd"
    COMBINATORIAL = "combinatorial"
    GT_CORRECTED = "gt-corrected"


class DataKind(StrEnum):
    SEQUENCE = "sequence"
    ARRAY = "array"


class RhoMethod(StrEnum):
    MAP = "map"
    PAC = "pac"
    LCL = "lcl"
    PCL = "pcl"


class CompositeMethod(StrEnum):
    PAC = "pac"
    LCL = "lcl"
    PCL = "pcl"


class MigrationReport(StrEnum):
    RATES = "rates"
    ANCESTRY = "ancestry"


class MapOutput(StrEnum):
    PLINK = "plink"
    SHAPEIT = "shapeit"


class TmrcaReport(StrEnum):
    TIMES = "times"
    SCAN = "scan"
    SEGMENTS = "segments"


class TreeMethod(StrEnum):
    PAIRWISE = "pairwise"
    LEAVE_ONE_OUT = "leave-one-out"
