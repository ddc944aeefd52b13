"""csd-chunk."""

from pathlib import Path
from typing import Annotated

from typer import Option

from csdtools.cli import groups, options
from csdtools.cli.targets import TargetFiles

EXAMPLE = "csd-chunk study.bcf --map genetic.map -o chunks.tsv"


def run(
    *,
    target: TargetFiles,
    reference: Annotated[
        Path | None, Option("--reference", metavar="FILE", help="The panel, to find which chunks it can impute.")
    ] = None,
    maps: groups.MapOptions,
    centimorgans: Annotated[float, Option("--cm", metavar="X", help="The least cM in a chunk.")] = 30,
    markers: Annotated[int, Option("--markers", metavar="N", min=2, help="The fewest markers in a chunk.")] = 5000,
    overlap_centimorgans: Annotated[
        float, Option("--overlap-cm", metavar="X", help="The least cM that neighbouring chunks share.")
    ] = 1,
    overlap_markers: Annotated[
        int, Option("--overlap-markers", metavar="N", min=2, help="The fewest markers that neighbours share.")
    ] = 300,
    output: options.Output = Path("-"),
    regions: options.RegionsOption = None,
    regions_file: options.RegionsFile = None,
    execution: groups.RunOptions,
) -> None:
    """Cut a genome into overlapping regions, for jobs that csd-ligate then joins.

    The table has a row for each chunk. Its #chrom, start and end cover the chunk without its overlaps, as in BED.
    Then come the chunk's number, the region to give to --regions, and the markers and cM in that region.
    Short scaffolds share a chunk, and unplaced markers go with a neighbour. The markers of BAM or CRAM files are
    the SNPs of the panel.

    In --reference and --map, {chrom} stands for a chromosome's name. With a panel or such a pattern, two more columns
    name each chunk's panel and map, or hold a dot if it has none.
    """
    from csdtools.methods.chunks.cutting import MinimumSize
    from csdtools.pipelines.chunk import cut_file

    options.check_range("--cm", centimorgans, 0, 1e6)
    options.check_range("--overlap-cm", overlap_centimorgans, 0, 1e6)
    core = MinimumSize(centimorgans, markers)
    overlap = MinimumSize(overlap_centimorgans, overlap_markers)
    study = target.within(groups.Selection(regions, regions_file).of(Path(), maps, reference), execution)
    with execution.start() as runtime:
        cut_file(study, output, core, overlap, runtime)
