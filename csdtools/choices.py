"""Named choices that the command line offers. This module loads nothing heavy, so that --help is instant."""

from enum import StrEnum
from pathlib import Path
from typing import Self

DEFAULT_PASSES, MOST_PASSES = 14, 60  # of phasing; the votes of more would overflow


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
