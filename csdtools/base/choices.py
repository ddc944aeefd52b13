"""Named choices that the command line offers. This module loads nothing heavy, so that --help is instant."""

from enum import StrEnum
from pathlib import Path
from typing import Self

DEFAULT_PASSES, MOST_PASSES = 14, 60  # of phasing; the votes of more would overflow

DEFAULT_INTERVALS, MOST_INTERVALS = 16, 1024
LOWEST_THETA, HIGHEST_RATE = 1e-12, 1e9  # per base; beyond these, a float loses the digits that matter
DEFAULT_ORDERINGS = 20  # of PAC, as in Li and Stephens
MOST_SAMPLES, MOST_TREE_SAMPLES = 2_000_000, 400
MOST_DEMES, HIGHEST_MIGRATION = 64, 1e7
IMPORTANCE_ESS, HISTORY_ESS, TRUSTED_ESS = 1000, 10_000, 100
MOST_SEQUENCES, MOST_SEGREGATING = 20_000, 5000  # of a locus under infinite sites
MOST_FITTED_DEMES, MOST_DEMES_IN_PAIRS = 32, 6


class OutputType(StrEnum):
    VCF = "v"
    COMPRESSED_VCF = "z"
    BCF = "b"
    UNCOMPRESSED_BCF = "u"

    @classmethod
    def from_name(cls, path: Path) -> Self:
        return cls({".bcf": "b", ".gz": "z", ".bgz": "z"}.get(path.suffix.lower(), "v"))

    @property
    def is_binary(self) -> bool:
        return self in "bu"

    @property
    def is_compressed(self) -> bool:
        return self in "zb"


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
        """In the number of loci."""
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
