"""Read files for the functions of the API, with the same readers and checks as the commands use."""

import io
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Literal

from numpy.typing import ArrayLike

from csdtools.api.study import running
from csdtools.api.variants import Variants
from csdtools.base.choices import MapFormat
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Float64
from csdtools.data.contigs import ContigNames
from csdtools.data.genetic_map import GeneticMaps
from csdtools.data.regions import Regions
from csdtools.data.scope import Scope
from csdtools.data.sites import Genotypes
from csdtools.io.bam.source import AlignmentSource
from csdtools.io.text import genetic_map
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.cyvcf2_records import saved
from csdtools.io.vcf.reader import VariantFile
from csdtools.qc.intake import ArrayGenotypes, GenotypeSource
from csdtools.qc.reference import ArrayReference
from csdtools.qc.study import store_genotypes

type Layout = Literal["plink", "shapeit", "hapmap", "relate", "minimac", "bedgraph", "pyrho"]


def read_vcf(
    source: str | PathLike[str] | Iterable[object],
    *,
    regions: str | None = None,
    samples: Sequence[str] | None = None,
    ignore_likelihoods: bool = False,
) -> Variants:
    """Read a VCF or BCF file into memory.

    The source is a path, a `cyvcf2.VCF`, or some of its records. Records carry no sample names, so their samples are
    numbered from "0". `regions` are as for `--regions`, and `samples` chooses some by name, in that order.
    As in the commands, calls that had no reads or that `csd-phase` filled are missing.

    If a sample has shallow reads, the doubtful calls are missing too, and their PL or GL is kept for `impute` and
    `phase`. With `ignore_likelihoods`, GT is taken for certain.
    """
    with running(1, 1) as runtime:
        path = Path(source) if isinstance(source, str | PathLike) else runtime.keep(saved(source))
        file = VariantFile(path, _chosen(samples))
        file.name = file.name if isinstance(source, str | PathLike) else "the input"
        if not ignore_likelihoods:
            file.read_likelihoods()
        scope = Scope(Regions(regions), names=ContigNames(file.header().lines("contig")))
        return Variants.of(_in_memory(file, scope, runtime))


def read_alignments(
    paths: str | PathLike[str] | Iterable[str | PathLike[str]],
    reference: Variants,
    *,
    fasta: str | PathLike[str] | None = None,
    deaminated: bool = False,
    regions: str | None = None,
    samples: Sequence[str] | None = None,
    threads: int = 1,
) -> Variants:
    """Read indexed BAM or CRAM files at the SNPs of a `reference`, to be given to `impute` or `phase` with it.

    Only sure calls are shown, and the reads are kept for those functions. The other arguments are as for `csd-impute`.
    """
    listed = [Path(paths)] if isinstance(paths, str | PathLike) else list(map(Path, paths))
    if not listed:
        raise ValueError("there must be at least one BAM or CRAM file")
    with running(threads, 1) as runtime:
        source = AlignmentSource(listed, Path(fasta) if fasta else None, deaminated, _chosen(samples), runtime)
        scope = Scope(Regions(regions), names=ContigNames(source.contigs.names))
        bases = source.pile_up(ArrayReference(reference.source).load(scope.spans, runtime), scope.spans, io.BytesIO())
        return Variants.of(_in_memory(source, scope, runtime), bases)


def _chosen(samples: Sequence[str] | None) -> SampleChoice:
    return SampleChoice() if samples is None else SampleChoice(tuple(samples), excluding=False)


def _in_memory(source: GenotypeSource, scope: Scope, runtime: Runtime) -> ArrayGenotypes:
    met = []

    def is_wanted(contig: str) -> bool:
        scope.names.add(contig)
        met.append(contig)
        return bool(scope.spans(contig))

    store = store_genotypes(source, runtime, is_wanted)
    parts = {
        name: [batch for span in scope.spans(name) for batch in store.batches(name, span)] for name in store.contigs
    }
    contigs = {name: Genotypes.join(batches, len(source.samples)) for name, batches in parts.items() if batches}
    if not contigs:
        raise scope.regions.nothing_found(source.name, met)
    return ArrayGenotypes(source.name, source.samples, contigs)


class ChromosomeMaps:
    """The genetic maps in a file. The functions of the API take these as their `genetic_map`."""

    def __init__(self, maps: GeneticMaps) -> None:
        self.for_contig = maps.for_contig

    def centimorgans(self, chromosome: str, positions: ArrayLike) -> Float64:
        """Give the cM at these positions. Beyond its ends, the map continues at its mean rate."""
        with running(1, 1):
            return self.for_contig(chromosome).as_written(positions)


def read_map(path: str | PathLike[str], layout: Layout | None = None) -> ChromosomeMaps:
    """Read a genetic map in any common layout. The `layout` is needed only if the file is ambiguous."""
    with running(1, 1):
        return ChromosomeMaps(genetic_map.GeneticMap(Path(path), layout and MapFormat(layout)))
