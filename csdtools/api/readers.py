"""Read files for the functions of the API, with the same readers and checks as the commands use."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Literal

from numpy.typing import ArrayLike

from csdtools.api.study import running
from csdtools.api.variants import Variants
from csdtools.base.choices import MapFormat
from csdtools.data.arrays import Float64
from csdtools.data.contigs import ContigNames
from csdtools.data.genetic_map import GeneticMaps
from csdtools.data.regions import Regions
from csdtools.data.scope import Scope
from csdtools.data.sites import Genotypes
from csdtools.io.text import genetic_map
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.cyvcf2_records import saved
from csdtools.io.vcf.reader import VariantFile
from csdtools.qc.intake import ArrayGenotypes
from csdtools.qc.tagged_calls import TagSurvey

type Layout = Literal["plink", "shapeit", "hapmap", "relate", "minimac", "bedgraph", "pyrho"]


def read_vcf(
    source: str | PathLike[str] | Iterable[object], *, regions: str | None = None, samples: Sequence[str] | None = None
) -> Variants:
    """Read a VCF or BCF file into memory.

    The source is a path, a `cyvcf2.VCF`, or some of its records. Records carry no sample names, so their samples are
    numbered from "0". `regions` are as for `--regions`, and `samples` chooses some by name, in that order.
    As in the commands, calls that had no reads or that `csd-phase` filled are missing.
    """
    with running(1, 1) as runtime:
        path = Path(source) if isinstance(source, str | PathLike) else runtime.keep(saved(source))
        file = VariantFile(path, SampleChoice() if samples is None else SampleChoice(tuple(samples), excluding=False))
        file.name = file.name if isinstance(source, str | PathLike) else "the input"
        scope = Scope(Regions(regions), names=ContigNames(file.header().lines("contig")))
        parts = defaultdict[str, list[Genotypes]](list)
        for contig, batch in file.batches():
            scope.names.add(contig)
            parts[contig] += [batch[batch.sites.between(*span)] for span in scope.spans(contig)]
        if any(batch.has_tags for batch in chain.from_iterable(parts.values())):
            survey = TagSurvey(chain.from_iterable(parts.values()), len(file.samples))
            for batches in parts.values():
                batches[:] = [survey.mend(batch, Counter()) for batch in batches if len(batch.sites)]
        joined = {contig: Genotypes.join(batches, len(file.samples)) for contig, batches in parts.items()}
        if not (contigs := {contig: genotypes for contig, genotypes in joined.items() if len(genotypes.sites)}):
            raise scope.regions.nothing_found(file.name, list(parts))
    return Variants.of(ArrayGenotypes(file.name, file.samples, contigs))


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
