"""BAM and CRAM files as a source of genotypes, which has a record with likelihoods for each SNP of the panel."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.threads import Workers
from csdtools.data.arrays import Bool, Float32, offsets
from csdtools.data.contigs import ContigNames, name_some
from csdtools.data.panel import PanelChunk, ReferencePanel, whole_bins
from csdtools.data.sites import Sites
from csdtools.data.spans import Span
from csdtools.data.windows import FLANKS
from csdtools.io.bam.file import AlignmentFile, Fasta, Snps
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.reader import Header, HeaderLine
from csdtools.qc.intake import CALLS_PER_BATCH, Batches, checked
from csdtools.qc.likelihoods import called_from

_MOST_OPEN_FILES = 100
_BASE_CODES = {b"A": 1, b"C": 2, b"G": 4, b"T": 8}
_FEWEST_SITES = 8192  # A file is asked for at least so many at once, since each request seeks, and may load an index.


class AlignmentSource:
    """A sample may have reads in several files. Contigs go by the names that the first file gives them."""

    def __init__(
        self, paths: Sequence[Path], genome: Path | None, is_deaminated: bool, choice: SampleChoice, workers: Workers
    ) -> None:
        self.name = str(paths[0]) if len(paths) == 1 else f"the set of {len(paths):,} files from {paths[0]} on"
        seen: set[Path] = set()
        for path in paths:
            if path.resolve() in seen:
                raise InputError(f"{path} is given twice, which would count its reads twice; give it once")
            seen.add(path.resolve())
        fasta = Fasta(genome) if genome else None
        files = [
            AlignmentFile(path, fasta, is_deaminated, number < _MOST_OPEN_FILES) for number, path in enumerate(paths)
        ]
        everyone = list(dict.fromkeys(name for file in files for name in file.samples))
        self.samples = [everyone[sample] for sample in choice.among(everyone, self.name)]
        self._columns = {name: column for column, name in enumerate(self.samples)}
        self._files = [file for file in files if not self._columns.keys().isdisjoint(file.samples)]
        self._lengths = files[0].contig_lengths
        self.contigs = files[0].contigs
        self._workers = workers

    def header(self) -> Header:
        lines = [
            HeaderLine("contig", f"##contig=<ID={name},length={length}>", {"ID": name, "length": str(length)})
            for name, length in self._lengths.items()
        ]
        return Header(lines)

    def read_at(self, panel: ReferencePanel, spans: Callable[[str], list[Span]]) -> None:
        """Make `batches` yield the panel's SNPs in and around the `spans` of each contig."""
        self._panel = panel
        self._spans = spans

    def batches(self, threads: int = 1) -> Batches:
        return checked(self.name, self._read())

    def _read(self) -> Batches:
        in_panel = ContigNames(self._panel.contigs)
        shared = {name: found for name in self._lengths if (found := in_panel.find(name, self.contigs))}
        if not shared and any(map(self._spans, self._lengths)):
            raise InputError(
                f"{self.name} and {self._panel.name} have no chromosome in common: the reads have "
                f"{name_some(self._lengths)} and the reference {name_some(in_panel.names)}"
            )
        step = max(CALLS_PER_BATCH // (2 * len(self.samples)), 1)
        for contig, found in shared.items():
            for sites in self._runs_of_snps(self._panel.contigs[found].chunks, self._spans(contig)):
                phreds = self._phreds(contig, sites)
                for start in range(0, len(sites), step):
                    part = slice(start, start + step)
                    yield contig, called_from(sites[part], phreds[sites.allele_rows(part)])
        if any(map(self._spans, shared)) and not any(file.fitting_bases for file in self._files):
            raise InputError(
                f"{self.name} has no usable read at the SNPs of {self._panel.name}; check that the reads are mapped, "
                "and cover the regions"
            )

    def _runs_of_snps(self, chunks: list[PanelChunk], spans: list[Span]) -> Iterator[Sites]:
        """Yield the sites whose alleles are all single bases. No run crosses chunks that are not wanted."""
        is_wanted = [*_near(chunks, spans).tolist(), False]
        parts: list[Sites] = []
        for number in np.flatnonzero(is_wanted).tolist():
            sites = self._panel.sites(chunks[number])
            parts.append(sites[np.flatnonzero([_is_snp(sites.alleles(site)) for site in range(len(sites))])])
            if (not is_wanted[number + 1] or sum(map(len, parts)) >= _FEWEST_SITES) and any(parts):
                yield Sites.join(parts)
                parts = []

    def _phreds(self, contig: str, sites: Sites) -> Float32:
        """Return [allele, sample, copies]."""
        bases = [_BASE_CODES[allele] for site in range(len(sites)) for allele in sites.alleles(site)]
        snps = Snps(sites.positions, offsets(sites.num_alleles), np.array(bases, np.uint8))
        names = {file: name for file in self._files if (name := file.contigs.find(contig, self.contigs))}
        total = np.zeros((len(self.samples), len(bases), 3), np.float32)
        for file, phreds in zip(
            names, self._workers.map(lambda file: file.phreds(names[file], snps), names), strict=True
        ):
            for sample, of_sample in zip(file.samples, phreds, strict=True):
                if sample in self._columns:
                    total[self._columns[sample]] += of_sample
        return total.swapaxes(0, 1)


def _is_snp(alleles: list[bytes]) -> bool:
    return len(alleles) > 1 and all(allele in _BASE_CODES for allele in alleles)


def _near(chunks: list[PanelChunk], spans: list[Span]) -> Bool:
    """Find the chunks in the spans, and enough beside them for the longest flanks of a window."""
    before = offsets([chunk.sites for chunk in chunks])
    is_wanted = np.zeros(len(chunks), bool)
    reach = 2 * FLANKS.markers[1]  # Not all of a chunk's sites are SNPs.
    for span in map(whole_bins, spans):
        start = np.searchsorted([chunk.last for chunk in chunks], span.first)
        end = np.searchsorted([chunk.first for chunk in chunks], span.last, side="right")
        is_wanted |= (before[1:] > before[start] - reach) & (before[:-1] < before[end] + reach)
    return is_wanted
