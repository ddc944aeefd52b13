"""VCF files as plain text that tests can edit."""

import gzip
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pysam

DATA = Path(__file__).parent.parent / "data"
COLUMNS = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]


@dataclass
class Row:
    chrom: str
    pos: int
    id: str
    ref: str
    alt: str
    cells: list
    filter: str = "."
    info: str = "."
    format: str = "GT"
    quality: str = "."

    @property
    def key(self):
        return self.chrom, self.pos, self.ref, self.alt

    @property
    def tags(self):
        return dict(item.partition("=")[::2] for item in self.info.split(";"))

    def values(self, name):
        return [cell.split(":")[self.format.split(":").index(name)] for cell in self.cells]

    @property
    def genotypes(self):
        return self.values("GT")

    @property
    def alleles(self):
        """Per haplotype, where every call is diploid."""
        return np.array([int(allele) for genotype in self.genotypes for allele in genotype.split("|")])

    @property
    def dosages(self):
        if "DS" in self.format:
            return np.array(self.values("DS"), float)
        return np.array([genotype.count("1") for genotype in self.genotypes], float)

    def with_alleles(self, alleles, **changes):
        cells = [f"{first}|{second}" for first, second in np.reshape(alleles, (-1, 2))]
        return replace(self, cells=cells, format="GT", **changes)

    def line(self):
        site = [self.chrom, str(self.pos), self.id, self.ref, self.alt, self.quality, self.filter, self.info]
        return "\t".join([*site, self.format, *self.cells])


@dataclass
class Vcf:
    samples: list
    rows: list
    header: list = field(default_factory=lambda: ["##fileformat=VCFv4.2"])

    @classmethod
    def parse(cls, text):
        lines = text.split("\n")[:-1]
        header = [line for line in lines if line.startswith("##")]
        names, *body = (line.split("\t") for line in lines[len(header) :])
        return cls(names[9:], [Row(c[0], int(c[1]), *c[2:5], c[9:], *c[6:9], c[5]) for c in body], header)

    @classmethod
    def read(cls, path):
        if Path(path).suffix == ".bcf":
            with pysam.VariantFile(path) as source:
                return cls.parse(str(source.header) + "".join(map(str, source)))
        data = Path(path).read_bytes()
        return cls.parse((gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode())

    def text(self):
        return "\n".join([*self.header, "\t".join(COLUMNS + self.samples), *(row.line() for row in self.rows), ""])

    def write(self, path):
        """As BCF, bgzipped VCF or text, by the name."""
        if path.suffix == ".gz":
            with pysam.BGZFile(str(path), "wb") as file:
                file.write(self.text().encode())
        elif path.suffix == ".bcf":
            text = self.write(path.with_suffix(".text"))
            with pysam.VariantFile(text) as source, pysam.VariantFile(path, "wb", header=source.header) as out:
                for record in source:
                    out.write(record)
        else:
            path.write_text(self.text())
        return path

    def with_rows(self, rows):
        """Sorted by position within each contig, and contigs in the order in which they come."""
        order = list(dict.fromkeys(row.chrom for row in rows))
        return replace(self, rows=sorted(rows, key=lambda row: (order.index(row.chrom), row.pos)))

    def on(self, chrom):
        header = [line.replace("ID=chr1,", f"ID={chrom},") for line in self.header]
        return replace(self, rows=[replace(row, chrom=chrom) for row in self.rows], header=header)

    def unphased(self):
        """With the alleles of each genotype in order, so that no trace of the phase is left."""
        cells = (["/".join(sorted(cell.split("|"))) for cell in row.genotypes] for row in self.rows)
        return replace(self, rows=[replace(row, cells=each) for row, each in zip(self.rows, cells, strict=True)])

    def haplotypes(self):
        """[site, sample, haplotype], where every call is diploid and phased."""
        return np.array([row.alleles for row in self.rows]).reshape(len(self.rows), -1, 2)

    def with_haplotypes(self, haplotypes):
        rows = [row.with_alleles(alleles) for row, alleles in zip(self.rows, haplotypes, strict=True)]
        return replace(self, samples=[f"S{i}" for i in range(haplotypes.shape[1])], rows=rows)

    def at(self, position):
        return [row for row in self.rows if row.pos == position]

    def between(self, first, last):
        return [row for row in self.rows if first <= row.pos <= last]


def accuracy(result, truth, samples=slice(None)):
    """r² of the dosages at the imputed sites, each about its own mean."""
    true = {row.pos: row.dosages[samples] for row in truth.rows}
    pairs = np.array([(row.dosages[samples], true[row.pos]) for row in result.rows if "IMPUTED" in row.tags])
    pairs -= pairs.mean(axis=2, keepdims=True)
    return np.corrcoef(pairs[:, 0].ravel(), pairs[:, 1].ravel())[0, 1] ** 2


def switches(result, truth):
    """Whether each link between a sample's heterozygotes is wrong, and the site at which it ends."""
    assert np.array_equal(np.sort(result), np.sort(truth))
    samples, sites = np.nonzero(truth[..., 0].T != truth[..., 1].T)
    linked = np.diff(samples) == 0
    return np.diff(result[sites, samples, 0] != truth[sites, samples, 0])[linked], sites[1:][linked]


def switch_rate(result, truth):
    return switches(result, truth)[0].mean()
