"""BAM and CRAM files as a source of genotypes, which has a record with likelihoods for each SNP of the panel."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Bool, Float64, offsets
from csdtools.data.contigs import ContigNames, name_some
from csdtools.data.panel import PanelChunk, ReferencePanel, whole_bins
from csdtools.data.read_bases import BASE_CODES
from csdtools.data.sites import Sites
from csdtools.data.spans import Span
from csdtools.data.windows import FLANKS
from csdtools.io.bam.deamination import fit_deamination
from csdtools.io.bam.file import AlignmentFile, Fasta, Pile, Snps
from csdtools.io.bam.lines import as_lines
from csdtools.io.bam.piles import PileStore
from csdtools.io.text.samples import SampleChoice
from csdtools.qc.intake import CALLS_PER_BATCH, Batches, checked
from csdtools.qc.likelihoods import called_from

_MOST_OPEN_FILES = 100
_MOST_FITS = 30  # The summary has the deamination of this many read groups.
_FEWEST_SITES = 8192  # A file is asked for at least so many at once, since each request seeks, and may load an index.


class AlignmentSource:
    """A sample may have reads in several files. Contigs go by the names that the first file gives them."""

    def __init__(
        self, paths: Sequence[Path], genome: Path | None, is_deaminated: bool, choice: SampleChoice, runtime: Runtime
    ) -> None:
        self.name = str(paths[0]) if len(paths) == 1 else f"the set of {len(paths):,} files from {paths[0]} on"
        seen: set[Path] = set()
        for path in paths:
            if path.resolve() in seen:
                raise InputError(f"{path} is given twice, which would count its reads twice; give it once")
            seen.add(path.resolve())
        fasta = Fasta(genome) if genome else None
        files = [AlignmentFile(path, fasta, number < _MOST_OPEN_FILES) for number, path in enumerate(paths)]
        everyone = list(dict.fromkeys(name for file in files for name in file.samples))
        self.samples = [everyone[sample] for sample in choice.among(everyone, self.name)]
        self._columns = {name: column for column, name in enumerate(self.samples)}
        self._files = [file for file in files if not self._columns.keys().isdisjoint(file.samples)]
        self.contig_lengths = files[0].contig_lengths
        self.contigs = files[0].contigs
        self._is_deaminated = is_deaminated
        self._runtime = runtime
        self.keeping = False  # If this is set, batches carry their records as lines of VCF.

    def shared_contigs(self, panel: ReferencePanel) -> dict[str, list[PanelChunk]]:
        in_panel = ContigNames(panel.contigs)
        shared = {name: found for name in self.contig_lengths if (found := in_panel.find(name, self.contigs))}
        return {name: panel.contigs[found].chunks for name, found in shared.items()}

    def pile_up(self, panel: ReferencePanel, spans: Callable[[str], list[Span]], scratch: IO[bytes]) -> PileStore:
        """Read the files at the panel's SNPs in and around the `spans` of each contig. `batches` then yields those.

        The bases wait in `scratch`, since they cannot be weighed until the damage of all the reads has been counted.
        """
        shared = self.shared_contigs(panel)
        if not shared and any(map(spans, self.contig_lengths)):
            raise InputError(
                f"{self.name} and {panel.name} have no chromosome in common: the reads have "
                f"{name_some(self.contig_lengths)} and the reference {name_some(panel.contigs)}"
            )
        self._runtime.stage(f"piling up {self.name}")
        self._piles = PileStore(scratch)
        for contig, chunks in shared.items():
            for sites in _runs_of_snps(panel, chunks, spans(contig)):
                snps = Snps.of(sites)
                self._piles.add(contig, sites, snps, self._piles_by_sample(contig, snps))
        if any(map(spans, shared)) and not any(file.fitting_bases for file in self._files):
            raise InputError(
                f"{self.name} has no usable read at the SNPs of {panel.name}; check that the reads are mapped, "
                "and cover the regions"
            )
        self._piles.damage = self._fit_damage()
        return self._piles

    def batches(self, threads: int = 1) -> Batches:
        return checked(self.name, self._called())

    def _called(self) -> Batches:
        step = max(CALLS_PER_BATCH // (2 * len(self.samples)), 1)
        for contig, sites, phreds in self._piles.likelihoods(self._runtime.workers):
            for start in range(0, len(sites), step):
                part = slice(start, start + step)
                batch = called_from(sites[part], phreds[sites.allele_rows(part)])
                yield contig, replace(batch, originals=as_lines(contig, batch)) if self.keeping else batch

    def _piles_by_sample(self, contig: str, snps: Snps) -> list[list[Pile]]:
        """Read groups are numbered through all the files."""
        first_groups = offsets([len(file.sample_of_group) for file in self._files])
        by_sample: list[list[Pile]] = [[] for _ in self.samples]
        of_files = self._runtime.workers.map(partial(self._pile_up_file, contig, snps), self._files)
        for piles, first_group in zip(of_files, first_groups.tolist(), strict=False):
            for sample in piles.keys() & self._columns.keys():
                piles[sample]["group"] += first_group
                by_sample[self._columns[sample]].append(piles[sample])
        return by_sample

    def _pile_up_file(self, contig: str, snps: Snps, file: AlignmentFile) -> dict[str, Pile]:
        name = file.contigs.find(contig, self.contigs)
        return file.pile_up(name, snps) if name else {}

    def _fit_damage(self) -> Float64:
        samples = [sample for file in self._files for sample in file.sample_of_group]
        counts = np.concatenate([file.damage_counts for file in self._files])
        damage = np.array([fit_deamination(of_group, self._is_deaminated) for of_group in counts])
        damaged = [group for group, sample in enumerate(samples) if sample in self._columns and damage[group].any()]
        summary = self._runtime.summary
        summary.counts["read_groups_with_deamination"] += len(damaged)
        for group in damaged[:_MOST_FITS]:
            c_to_t, g_to_a = damage[group].round(3).tolist()
            summary.fits.append({"sample": samples[group], "c_to_t_at_5": c_to_t[0][-1], "g_to_a_at_3": g_to_a[-1][0]})
        return damage


def _runs_of_snps(panel: ReferencePanel, chunks: list[PanelChunk], spans: list[Span]) -> Iterator[Sites]:
    """No run crosses chunks that are not wanted."""
    is_wanted = [*_near(chunks, spans).tolist(), False]
    parts: list[Sites] = []
    for number in np.flatnonzero(is_wanted).tolist():
        parts.append(snps_among(panel.sites(chunks[number])))
        if (not is_wanted[number + 1] or sum(map(len, parts)) >= _FEWEST_SITES) and any(parts):
            yield Sites.join(parts)
            parts = []


def snps_among(sites: Sites) -> Sites:
    """Keep the sites whose alleles are all single bases."""
    return sites[np.flatnonzero([_is_snp(sites.alleles(site)) for site in range(len(sites))])]


def _is_snp(alleles: list[bytes]) -> bool:
    return len(alleles) > 1 and all(allele in BASE_CODES for allele in alleles)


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
