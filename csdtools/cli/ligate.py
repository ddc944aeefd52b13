"""csd-ligate."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from csdtools.base.errors import UsageError
from csdtools.cli import options

EXAMPLE = "csd-ligate chunks/*.bcf -o phased.bcf --write-index"


def run(
    context: Context,
    chunks: Annotated[
        list[Path] | None, Argument(metavar="CHUNK...", help="Phased or imputed VCF or BCF files, in any order.")
    ] = None,
    file_list: Annotated[
        Path | None, Option("--file-list", "-f", metavar="FILE", help="More chunks, one name a line.")
    ] = None,
    output: options.Output = Path("-"),
    output_type: options.OutputTypeOption = None,
    write_index: options.WriteIndex = False,
    no_version: options.NoVersion = False,
    threads: options.Threads = 1,
    quiet: options.Quiet = False,
    log: options.Log = None,
    summary: options.SummaryFile = None,
    version: options.Version = False,
) -> None:
    """Join overlapping chunks into one file, carrying each sample's phase across them.

    Each site is written once, from the chunk on its side of the middle of the overlap. Every field is kept.
    """
    from csdtools.cli.reporting import Report
    from csdtools.io.text.lines import read_text
    from csdtools.pipelines.ligate import ligate_files

    with Report("csd-ligate", quiet) as report:
        vcf = options.vcf_output(context, output, output_type, write_index, no_version)
        listed = [line.strip(' \t"') for line in read_text(file_list).split("\n")] if file_list else []
        if not (paths := [*(chunks or []), *(Path(name) for name in listed if name and name[0] != "#")]):
            raise UsageError("there is no chunk to join; name them, or list them in --file-list")
        report.open_files([*paths, file_list], [output, vcf.index_path], log, summary)
        report.close_with(ligate_files(paths, vcf, threads, report))
