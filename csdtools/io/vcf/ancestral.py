"""Ancestral alleles, from INFO/AA."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.arrays import Int8, Int64
from csdtools.data.haplotypes import MISSING
from csdtools.data.sites import Genotypes
from csdtools.io.vcf.reader import Header, VariantFile


class AncestralAlleles:
    """A source of genotypes that notes each ancestral allele as it is read: 0 for REF, and 1 for an ALT."""

    def __init__(self, file: VariantFile) -> None:
        self._file = file
        self.name = file.name
        self.samples = file.samples
        self._noted = defaultdict[str, list[Int64]](list)  # Each has a row of positions and a row of alleles.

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
                    codes[site] = allele != alleles[0]
            self._noted[contig].append(np.array([batch.sites.positions, codes])[:, codes != MISSING])
            yield contig, batch

    def count(self) -> int:
        count = sum(part.shape[1] for parts in self._noted.values() for part in parts)
        if not count:
            raise InputError(
                f"no record of {self.name} has one of its alleles as INFO/AA; "
                "annotate it, or do without ancestral alleles"
            )
        return int(count)

    def at(self, contig: str, positions: Int64) -> Int8:
        parts = self._noted[contig]
        if len(parts) > 1:
            parts[:] = [np.hstack(parts)]
        known, alleles = parts[0]
        places = np.searchsorted(known, positions)
        is_known = np.append(known, -1)[places] == positions
        ancestral: Int8 = np.where(is_known, np.append(alleles, 0)[places], MISSING).astype(np.int8)
        return ancestral
