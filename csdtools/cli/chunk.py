"""csd-chunk."""

from pathlib import Path
from typing import Annotated

from typer import Option

from csdtools.cli import groups, options

EXAMPLE = "csd-chunk study.bcf --map genetic.map -o chunks.tsv"


def run(
    *,
    target: options.Target,
    maps: groups.MapOptions,
    centimorgans: Annotated[float, Option("--cm", metavar="X", help="The least length of a chunk.")] = 30,
    markers: Annotated[int, Option("--markers", metavar="N", min=2, help="And its fewest markers.")] = 5000,
    overlap_centimorgans: Annotated[
        float, Option("--overlap-cm", metavar="X", help="The least length that neighbours share.")
    ] = 1,
    overlap_markers: Annotated[
        int, Option("--overlap-markers", metavar="N", min=2, help="And the fewest markers that they share.")
    ] = 300,
    output: options.Output = Path("-"),
    regions: options.RegionsOption = None,
    execution: groups.RunOptions,
) -> None:
    """Cut a genome into overlapping regions, for jobs that csd-ligate then joins.

    The table has #chrom, start and end of each chunk's own markers as in BED, its number, the region to give to
    --regions, and that region's markers and cM.
    """
    from csdtools.methods.chunks.cutting import Least
    from csdtools.pipelines.chunk import cut_file

    options.check_range("--cm", centimorgans, 0, 1e6)
    options.check_range("--overlap-cm", overlap_centimorgans, 0, 1e6)
    sizes = Least(centimorgans, markers), Least(overlap_centimorgans, overlap_markers)
    with execution.start() as runtime:
        cut_file(groups.Selection(regions).of(target, maps), output, *sizes, runtime)
