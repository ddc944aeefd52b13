"""One BAM or CRAM file: its samples and contigs, and the bases that its reads show at some SNPs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from csdtools._core.vcf.pileup import DAMAGE_SHAPE, PileupReader
from csdtools._core.vcf.reading import QuietHtslib, ReadFault
from csdtools.base.errors import InputError
from csdtools.data.arrays import Int64, UInt8, offsets
from csdtools.data.contigs import ContigNames, name_some
from csdtools.data.read_bases import BASE_CODES
from csdtools.data.sites import Sites
from csdtools.io.text.lines import read_text
from csdtools.io.vcf.reader import as_bytes, as_text

type Pile = NDArray[np.void]  # These are bases, as pileup.pyx lists them.

_FEWEST_BASES = 100
_MOST_OTHER_BASES = 0.25  # On another genome build, half of the bases are neither allele of their site.


class Snps(NamedTuple):
    positions: Int64
    first_allele: Int64  # Each site begins here in the alleles.
    alleles: UInt8  # These are BASE_CODES.

    @classmethod
    def of(cls, sites: Sites) -> Self:
        alleles = [BASE_CODES[allele] for site in range(len(sites)) for allele in sites.alleles(site)]
        return cls(sites.positions, offsets(sites.num_alleles), np.array(alleles, np.uint8))


class Fasta:
    """The genome that CRAM files were made with."""

    def __init__(self, path: Path) -> None:
        path.open("rb").close()  # If the file cannot be read, this raises the system's reason.
        self.path = path
        index = Path(f"{path}.fai")
        if not index.is_file():
            raise InputError(f"{path} has no index; make one with samtools faidx")
        self.lengths = {name: rest.partition("\t")[0] for name, _, rest in _cut_lines(index)}


def _cut_lines(path: Path) -> Iterator[tuple[str, str, str]]:
    return (line.partition("\t") for line in read_text(path).split("\n"))


class AlignmentFile:
    def __init__(self, path: Path, fasta: Fasta | None, stays_open: bool) -> None:
        """Unless it `stays_open`, the file is opened for each use, so that there may be thousands."""
        if not path.is_file():
            path.stat()  # If nothing is there, this raises the system's reason.
            raise InputError(f"{path} is not an ordinary file; reads are fetched through an index, and not from a pipe")
        path.open("rb").close()
        self._path = path
        self._fasta = fasta
        self._stays_open = stays_open
        self._reader: PileupReader | None = None
        self.fitting_bases = 0
        self._other_bases = 0
        with self._opened() as reader:
            self.contig_lengths = {as_text(name): length for name, length in reader.contig_lengths().items()}
            named = {group: as_text(name) if name else path.stem for group, name in reader.read_groups().items()}
        self.contigs = ContigNames(self.contig_lengths)
        self.samples = list(dict.fromkeys(named.values())) or [path.stem]
        if not all(name.isprintable() for name in self.samples):
            raise InputError(f"{path} has a sample whose name cannot be written in a VCF; set SM in its read groups")
        self._groups = sorted(named)
        self.sample_of_group = [named[group] for group in self._groups] or self.samples
        self.damage_counts = np.zeros((len(self.sample_of_group), 2, *DAMAGE_SHAPE), np.int64)

    def pile_up(self, contig: str, snps: Snps) -> dict[str, Pile]:
        """Return each sample's bases, and add to the counts of damage."""
        alleles = np.bitwise_or.reduceat(snps.alleles, snps.first_allele[:-1])
        stray_group = 0 if len(self.samples) == 1 else -1
        with self._opened() as reader:
            pile = reader.pile_up(
                as_bytes(contig), snps.positions, alleles, self._groups, stray_group, self.damage_counts
            )
            self.fitting_bases += len(pile)
            self._other_bases += reader.other_bases
            reader.other_bases = 0
        bases = self.fitting_bases + self._other_bases
        if bases >= _FEWEST_BASES and self._other_bases > _MOST_OTHER_BASES * bases:
            raise InputError(
                f"{self._path}: at the reference's SNPs up to {contig}:{snps.positions[-1]}, "
                f"{self._other_bases / bases:.0%} of the bases are none of the site's alleles; "
                "check that both use the same genome build"
            )
        samples = np.array([self.samples.index(name) for name in self.sample_of_group])[pile["group"]]
        ends = np.cumsum(np.bincount(samples, minlength=len(self.samples)))
        return dict(zip(self.samples, np.split(pile[np.argsort(samples, kind="stable")], ends[:-1]), strict=True))

    @contextmanager
    def _opened(self) -> Iterator[PileupReader]:
        try:
            with QuietHtslib():
                reader = self._reader or self._open()
                self._reader = reader if self._stays_open else None
                yield reader
        except ReadFault as fault:
            raise InputError(f"{self._path} {fault}") from None

    def _open(self) -> PileupReader:
        # Paths are absolute because htslib would take a name such as data:1.bam for a URL.
        reader = PileupReader(os.fsencode(self._path.absolute()))
        fasta = self._checked_fasta(reader.contig_lengths()) if reader.is_cram else b""
        reader.load(os.fsencode(self._index(reader.is_cram)), fasta)
        return reader

    def _checked_fasta(self, lengths: dict[bytes, int]) -> bytes:
        """htslib would look elsewhere, perhaps on a server, for a sequence that the FASTA lacks."""
        if not self._fasta:
            raise ReadFault("is a CRAM file; give the genome that it was made with in --fasta")
        known = self._fasta.lengths
        if wrong := [as_text(name) for name, length in lengths.items() if known.get(as_text(name)) != str(length)]:
            raise ReadFault(
                f"has contigs that {self._fasta.path} lacks, or has at another length: {name_some(wrong)}; "
                "give the genome that it was made with in --fasta"
            )
        return os.fsencode(self._fasta.path.absolute())

    def _index(self, is_cram: bool) -> Path:
        """An index may lie beside a link or the file that it leads to, and its suffix may replace the file's."""
        suffixes = (".crai",) if is_cram else (".csi", ".bai")
        for place in self._path.absolute(), self._path.resolve():
            for suffix in suffixes:
                for index in Path(f"{place}{suffix}"), place.with_suffix(suffix):
                    if index.is_file():
                        return index
        raise ReadFault("has no index; sort it if need be, and run samtools index")
