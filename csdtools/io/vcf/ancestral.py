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
    """A source that notes them as it is read: 0 for REF, and 1 for an ALT."""

    def __init__(self, file: VariantFile) -> None:
        self._file, self.name, self.samples = file, file.name, file.samples
        self._found = defaultdict[str, list[Int64]](list)  # [2, record]: positions and alleles

    def header(self) -> Header:
        return self._file.header()

    def batches(self, threads: int = 1) -> Iterator[tuple[str, Genotypes]]:
        for contig, batch, texts in self._file.with_notes(["INFO/AA"]):
            codes = np.full(len(texts), MISSING)
            for site, (note,) in enumerate(texts):
                text = note if isinstance(note, bytes) else b""
                # The 1000 Genomes Project adds fields for indels, and writes less certain bases in lower case.
                allele, alleles = text.partition(b"|")[0].rstrip(b"\0").upper(), batch.sites.alleles(site)
                if allele in alleles:
                    codes[site] = allele != alleles[0]
            self._found[contig].append(np.array([batch.sites.positions, codes])[:, codes != MISSING])
            yield contig, batch

    def count(self) -> int:
        if not (count := sum(part.shape[1] for parts in self._found.values() for part in parts)):
            raise InputError(f"no record of {self.name} has one of its alleles as INFO/AA; leave out --ancestral")
        return int(count)

    def at(self, contig: str, positions: Int64) -> Int8:
        known, alleles = self._found[contig][0] if len(self._found[contig]) == 1 else self._joined(contig)
        places = np.searchsorted(known, positions)
        return np.where(np.append(known, -1)[places] == positions, np.append(alleles, 0)[places], MISSING).astype(
            np.int8
        )

    def _joined(self, contig: str) -> Int64:
        self._found[contig] = [np.hstack(self._found[contig])]
        return self._found[contig][0]
