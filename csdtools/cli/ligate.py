"""csd-ligate."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from csdtools.base.errors import UsageError
from csdtools.cli import groups

EXAMPLE = "csd-ligate chunks/*.bcf -o phased.bcf --write-index"


def run(
    *,
    chunks: Annotated[
        list[Path] | None, Argument(metavar="CHUNK...", help="Phased or imputed VCF or BCF files, in any order.")
    ] = None,
    file_list: Annotated[
        Path | None, Option("--file-list", "-f", metavar="FILE", help="A file that lists chunks, one on each line.")
    ] = None,
    vcf: groups.VcfOutput,
    execution: groups.ThreadedRun,
) -> None:
    """Join overlapping chunks into one file, carrying each sample's phase across them.

    Each site is written once, from the chunk on its side of the middle of the overlap. Every field is kept.
    """
    from csdtools.pipelines.ligate import ligate_files

    paths = named_and_listed("chunk", chunks, file_list, execution)
    with execution.start() as runtime:
        ligate_files(paths, vcf.options(), runtime)


def named_and_listed(
    kind: str, named: list[Path] | None, file_list: Path | None, execution: groups.RunOptions
) -> list[Path]:
    if not (paths := [*(named or []), *listed_in(file_list, execution)]):
        raise UsageError(f"there is no {kind} to join; name them, or list them in --file-list")
    return paths


def listed_in(file_list: Path | None, execution: groups.RunOptions) -> list[Path]:
    from csdtools.io.text.lines import read_text

    lines = [line.strip(' \t"') for line in read_text(file_list).split("\n")] if file_list else []
    listed = [Path(name) for name in lines if name and name[0] != "#"]
    execution.invocation.inputs += listed
    return listed
