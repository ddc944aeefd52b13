"""Genotypes in memory, served as if they were a file of one contig."""

from collections.abc import Iterator

import numpy as np

from csdtools.data.arrays import Int8, Int16, Int64
from csdtools.data.haplotypes import ABSENT
from csdtools.data.sites import Genotypes, Sites
from csdtools.io.vcf.reader import Header

CONTIG = "1"
_CALLS_PER_BATCH = 2**20


def unnamed_sites(positions: Int64, num_alleles: Int16) -> Sites:
    """With made-up alleles, which match those of any other such site at the position."""
    alts = ["C", "G", "T", *("A" + "C" * length for length in range(1, int(num_alleles.max())))]
    labels = [f".\tA\t{','.join(alts[: count - 1])}".encode() for count in range(num_alleles.max() + 1)]
    return Sites(positions, np.ones_like(positions), num_alleles, [labels[count] for count in num_alleles.tolist()])


class ArraySource:
    def __init__(self, name: str, sites: Sites, haplotypes: Int8, is_phased: bool) -> None:
        """Haplotypes pair up as samples. An odd one at the end is haploid."""
        self.name, self.samples = name, [str(sample) for sample in range((haplotypes.shape[1] + 1) // 2)]
        self._sites, self._haplotypes, self._is_phased = sites, haplotypes, is_phased

    def header(self) -> Header:
        return Header("")

    def batches(self, threads: int = 1) -> Iterator[tuple[str, Genotypes]]:
        step = max(_CALLS_PER_BATCH // (2 * len(self.samples)), 1)
        for part in (slice(start, start + step) for start in range(0, len(self._sites), step)):
            sites = self._sites[part]
            calls = np.full((len(sites), 2 * len(self.samples)), ABSENT, np.int16)
            calls[:, : self._haplotypes.shape[1]] = self._haplotypes[part]
            unphased = (calls[:, ::2] != calls[:, 1::2]) & (not self._is_phased)
            yield CONTIG, Genotypes(sites, [b""] * len(sites), calls, unphased)
