"""Options that commands share. Those that bcftools has mean what they mean there."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Context, Option

from csdtools import __version__
from csdtools.base.choices import HIGHEST_RATE, DataKind, MapFormat, OutputType
from csdtools.base.errors import UsageError

if TYPE_CHECKING:
    from csdtools.inference.importance_sampling import Stopping
    from csdtools.io.vcf.writer import VcfOptions

MAX_THREADS = 1024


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


def stopping(ess: int, histories: int | None, seconds: float | None) -> Stopping:
    from csdtools.inference.importance_sampling import Stopping

    check_range("--seconds", seconds, 1e-3, 1e9)
    return Stopping(ess, histories, seconds)


def vcf_output(context: Context, path: Path, kind: OutputType | None, indexed: bool, no_version: bool) -> VcfOptions:
    from csdtools.io.vcf.writer import VcfOptions

    provenance = {"csdtools_version": __version__, "csdtools_command": shlex.join(context.obj)}
    return VcfOptions(path, kind or OutputType.from_name(path), indexed, None if no_version else provenance)


Target = Annotated[Path, Argument(metavar="TARGET", help="Genotypes of the study, as VCF or BCF; - is standard input.")]
Input = Annotated[Path, Argument(metavar="INPUT", help="Genotypes, as VCF or BCF; - is standard input.")]
Output = Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write; - is standard output.")]
OutputTypeOption = Annotated[
    OutputType | None,
    Option(
        "--output-type",
        "-O",
        help="v: VCF, z: bgzipped VCF, b: BCF, u: uncompressed BCF. By default the output's extension decides.",
    ),
]
WriteIndex = Annotated[bool, Option("--write-index", "-W", help="Also write a CSI index.")]
NoVersion = Annotated[bool, Option("--no-version", help="Leave the version and the command out of the header.")]
Map = Annotated[
    Path | None,
    Option("--map", metavar="FILE", help="Genetic map in any common layout. Without one, 1 cM/Mb is assumed."),
]
ShapeMap = Annotated[
    Path | None, Option("--map", metavar="FILE", help="Genetic map in any common layout. Without one, ρ is even.")
]
TimeScale = Annotated[
    float | None,
    Option("--mutation-rate", metavar="MU", help="Per base and generation. Without it, times are in 2Ne generations."),
]
Ancestral = Annotated[bool, Option("--ancestral", help="Take the ancestral alleles from INFO/AA, where it has them.")]
Step = Annotated[int, Option("--step", metavar="BP", min=100, max=2**31, help="Report at the multiples of this.")]
MapFormatOption = Annotated[
    MapFormat | None, Option("--map-format", help="The map's layout; needed only if the file is ambiguous.")
]
Data = Annotated[
    DataKind | None,
    Option(
        "--data",
        help="sequence: the bases between records were seen, and are identical. array: only the records are loci. "
        "By default it is worked out from the data, and reported.",
    ),
]
Mask = Annotated[Path | None, Option("--mask", metavar="BED", help="Leave out these bases, as not observed.")]
CallableBases = Annotated[Path | None, Option("--callable", metavar="BED", help="Only these bases were observed.")]
RegionsOption = Annotated[
    str | None,
    Option(
        "--regions",
        "-r",
        metavar="LIST",
        help="Only sites that start in these regions: chr, chr:pos, chr:start-end or chr:start-, with commas between.",
    ),
]
Samples = Annotated[
    str | None,
    Option("--samples", "-s", metavar="LIST", help="Only these samples, with commas between; ^LIST leaves them out."),
]
SamplesFile = Annotated[
    str | None,
    Option(
        "--samples-file", "-S", metavar="FILE", help="Only the samples in this file, one a line; ^FILE leaves them out."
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
Ess = Annotated[int, Option("--ess", metavar="N", min=1, help="Sample until this effective sample size.")]
MostHistories = Annotated[
    int | None,
    Option("--most-histories", metavar="N", min=1, help="Or until so many; by default, about a minute's worth."),
]
Seconds = Annotated[
    float | None, Option("--seconds", metavar="S", help="Or for so long. The result then depends on the machine.")
]
Threads = Annotated[
    int, Option("--threads", metavar="N", min=1, max=MAX_THREADS, help="Threads to use. Results do not depend on it.")
]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, help="Seed for the random choices.")]
Quiet = Annotated[bool, Option("--quiet", help="Print nothing but errors.")]
Log = Annotated[Path | None, Option("--log", metavar="FILE", help="Also write the messages to this file.")]
SummaryFile = Annotated[
    Path | None,
    Option("--summary", metavar="FILE", help="Write the counts, fitted parameters, time and memory as JSON."),
]
Version = Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")]
