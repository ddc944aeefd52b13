"""Single options that commands share, and the checks of their values."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from csdtools import __version__
from csdtools.base.choices import HIGHEST_RATE
from csdtools.base.errors import UsageError
from csdtools.cli.command import WRITTEN


def _show_version(asked: bool) -> None:
    if asked:
        print(f"csdtools {__version__}")
        raise typer.Exit


def check_range(option: str, value: float | None, least: float, most: float) -> None:
    if value is not None and not least <= value <= most:
        raise UsageError(f"{option} is {value:g}; give a number from {least:g} to {most:g}")


def check_mutation_rate(value: float | None) -> None:
    check_range("--mutation-rate", value, 1e-13, 1e-2)


def numbers(option: str, text: str | None, lowest: float, highest: float = HIGHEST_RATE) -> list[float]:
    from csdtools.io.text.numbers import as_number

    cells = [] if text is None else text.replace(",", " ").split() or [text]
    for cell in cells:
        if not lowest <= as_number(cell) <= highest or (len(cell) > 1 and cell[0] == "0" and cell.isdigit()):
            raise UsageError(
                f"{option} has {cell!r}; give numbers from {lowest:g} to {highest:g} with commas between, "
                "as in 0.001,2e-3"
            )
    return [float(cell) + 0 for cell in cells]


Target = Annotated[Path, Argument(metavar="TARGET", help="Genotypes of the study, as VCF or BCF; - is standard input.")]
Input = Annotated[Path, Argument(metavar="INPUT", help="Genotypes, as VCF or BCF; - is standard input.")]
Output = Annotated[
    Path, Option("--output", "-o", metavar="FILE", help="Where to write; - is standard output."), WRITTEN
]
TimeScale = Annotated[
    float | None,
    Option(
        "--mutation-rate",
        metavar="MU",
        help="The mutation rate per base and generation. Without it, times are in units of 2Ne generations.",
    ),
]
Ancestral = Annotated[bool, Option("--ancestral", help="Take the ancestral alleles from INFO/AA, where it has them.")]
Step = Annotated[
    int, Option("--step", metavar="BP", min=100, max=2**31, help="Report at the positions that are multiples of this.")
]
RegionsFile = Annotated[
    Path | None,
    Option(
        "--regions-file",
        "-R",
        metavar="FILE",
        help="Only sites that start in the regions of this file: a .bed, or rows of chromosome and position.",
    ),
]
RegionsOption = Annotated[
    str | None,
    Option(
        "--regions",
        "-r",
        metavar="LIST",
        help="Only sites that start in these regions: chr, chr:pos, chr:start-end or chr:start-, with commas between.",
    ),
]
DemeColumn = Annotated[
    str | None,
    Option(
        "--deme-column",
        metavar="NAME|N",
        help="The column of --demes that has the demes. By default it is the one headed deme or population, or else "
        "the one after the samples.",
    ),
]
Ess = Annotated[int, Option("--ess", metavar="N", min=1, help="Sample until the effective sample size reaches this.")]
Version = Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")]
