"""The bases that a sample's reads show at SNPs. Unlike likelihoods, they tell which alleles lie on one molecule."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from csdtools.data.arrays import Float32, Int64, UInt32
from csdtools.data.sites import Sites
from csdtools.data.spans import Span

BASE_CODES = {b"A": 1, b"C": 2, b"G": 4, b"T": 8}  # These are htslib's.
KEYS_PER_POSITION = 256
_ALLELE_KEYS = {
    b"\t%b\t%b" % (ref, alt): 16 * BASE_CODES[ref] + BASE_CODES[alt] for ref in BASE_CODES for alt in BASE_CODES
}


def snp_keys(sites: Sites) -> Int64:
    """Give each site a number that stands for its position and, if it is a SNP with one ALT, for its alleles."""
    alleles = np.array([_ALLELE_KEYS.get(label[-4:].upper(), 0) for label in sites.labels], np.int64)
    return KEYS_PER_POSITION * sites.positions + alleles


class ReadBases(NamedTuple):
    """Each array has a value for each base that was read at a SNP with one ALT."""

    snps: Int64  # These are keys, as from `snp_keys`.
    molecules: UInt32  # A read and its mate share this number.
    alt_shares: Float32  # This is the base's chance given ALT, over the sum of its chances given ALT and given REF.

    @classmethod
    def join(cls, parts: Sequence[ReadBases]) -> ReadBases:
        nothing = cls(np.empty(0, np.int64), np.empty(0, np.uint32), np.empty(0, np.float32))
        return cls._make(map(np.concatenate, zip(nothing, *parts, strict=True)))


class BaseSource(Protocol):
    def bases(self, contig: str, span: Span, sample: int) -> ReadBases:
        """Return a sample's bases in a span, and perhaps some beyond it. Threads may call this at once."""
