"""Write the likelihoods of reads as lines of VCF, for a command that copies its target's records."""

from itertools import combinations_with_replacement

import numpy as np

from csdtools.data.arrays import UInt8, offsets
from csdtools.data.sites import Genotypes, is_informative
from csdtools.io.vcf.reader import as_bytes
from csdtools.io.vcf.writer import definition, header_text

# Cells are laid out at one width, and their null bytes are then dropped.
_NUMBERS = np.array([b"%d," % number for number in range(256)]).view(np.uint8).reshape(256, -1)
_UNCALLED = np.frombuffer(b"\t./.:", np.uint8)


def header_of(contig_lengths: dict[str, int], samples: list[str]) -> bytes:
    lines = [
        "##fileformat=VCFv4.2",
        *(f"##contig=<ID={name},length={length}>" for name, length in contig_lengths.items()),
        definition("FORMAT", "GT", "1", "String", "Genotype"),
        definition("FORMAT", "PL", "G", "Integer", "Phred-scaled genotype likelihoods, where the reads leave doubt"),
    ]
    return header_text(lines, samples)


def as_lines(contig: str, batch: Genotypes) -> list[bytes]:
    """GT is left for the command to fill. PL is a dot if the call is sure, or nothing was read."""
    sites = batch.sites
    first = offsets(sites.num_alleles)
    cells: dict[int, bytes] = {}
    for alleles in np.unique(sites.num_alleles).tolist():
        alike = np.flatnonzero(sites.num_alleles == alleles)
        table = batch.likelihoods_or_zeros()[first[alike, None] + np.arange(alleles)]
        cells.update(zip(alike.tolist(), _cells(table), strict=True))
    return [
        b"%b\t%d\t%b\t.\t.\t.\tGT:PL%b" % (as_bytes(contig), position, label, cells[site])
        for site, (position, label) in enumerate(zip(sites.positions.tolist(), sites.labels, strict=True))
    ]


def _cells(table: UInt8) -> list[bytes]:
    """The `table` is [site, allele, sample, copies]. A genotype is as unlikely as any of its alleles makes it."""
    alleles = range(table.shape[1])
    genotypes = sorted(combinations_with_replacement(alleles, 2), key=max)
    by_genotype = [
        np.max([table[:, allele, :, pair.count(allele)] for allele in alleles], axis=0) for pair in genotypes
    ]
    lists = _NUMBERS[np.stack(by_genotype, axis=2)].reshape(len(table), table.shape[2], -1)
    last = lists[..., -_NUMBERS.shape[1] :]
    last[last == ord(",")] = 0
    is_blank = ~is_informative(table).any(axis=1)
    lists[is_blank] = 0
    lists[is_blank, 0] = ord(".")
    text = np.concatenate([np.broadcast_to(_UNCALLED, (*is_blank.shape, len(_UNCALLED))), lists], axis=2)
    return [line.tobytes().replace(b"\0", b"") for line in text]
