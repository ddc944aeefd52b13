"""Ancestral alleles, from INFO/AA."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.ancestral import AncestralPositions
from csdtools.data.arrays import Int16, Int64
from csdtools.data.haplotypes import MISSING
from csdtools.data.sites import Genotypes
from csdtools.io.vcf.reader import Header, VariantFile


class AncestralAlleles:
    """A source of genotypes that notes each ancestral allele as it is read."""

    def __init__(self, file: VariantFile) -> None:
        self._file = file
        self.name = file.name
        self.samples = file.samples
        self._noted = defaultdict[str, list[Int64]](list)  # The rows are as `of_records` takes them.

    def header(self) -> Header:
        return self._file.header()

    def batches(self, threads: int = 1) -> Iterator[tuple[str, Genotypes]]:
        for contig, batch, texts in self._file.with_notes(["INFO/AA"]):
            codes = np.full(len(texts), MISSING)
            for site, (note,) in enumerate(texts):
                text = note if isinstance(note, bytes) else b""
                # The 1000 Genomes Project adds fields for indels, and writes less certain bases in lower case.
                allele = text.partition(b"|")[0].rstrip(b"\0").upper()
                alleles = batch.sites.alleles(site)
                if allele in alleles:
                    codes[site] = alleles.index(allele)
            self._noted[contig].append(np.array([batch.sites.positions, batch.sites.num_alleles, codes]))
            yield contig, batch

    def count(self) -> int:
        count = sum(len(known.positions) for known in self._by_contig.values())
        if not count:
            raise InputError(
                f"no record of {self.name} has one of its alleles as INFO/AA; "
                "annotate it, or do without ancestral alleles"
            )
        return int(count)

    def at(self, contig: str, positions: Int64) -> Int16:
        return self._by_contig[contig].at(positions)

    @cached_property
    def _by_contig(self) -> dict[str, AncestralPositions]:
        """This is for use once the whole file has been read."""
        return {contig: AncestralPositions.of_records(*np.hstack(self._noted.pop(contig))) for contig in [*self._noted]}
