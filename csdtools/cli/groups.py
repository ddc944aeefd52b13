"""Groups of options that commands share. Those that bcftools has mean what they mean there.

The libraries behind them are loaded only when a command runs, so that --help is instant.
"""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from csdtools import __version__
from csdtools.base.choices import DataKind, IndexFormat, MapFormat, OutputType
from csdtools.base.errors import UsageError
from csdtools.base.runtime import Runtime
from csdtools.cli.command import READ, WRITTEN, Invocation
from csdtools.cli.options import Output, RegionsFile, RegionsOption, Version, check_range
from csdtools.io.outputs import all_or_none

if TYPE_CHECKING:
    from csdtools.inference.importance_sampling import Stopping
    from csdtools.io.vcf.writer import VcfOptions
    from csdtools.pipelines.inputs import StudyFiles
    from csdtools.qc.linked import Coverage

MAX_THREADS = 1024


@dataclass(frozen=True)
class RunOptions:
    """How a command reports. The subclasses add threads and a seed."""

    invocation: Invocation
    quiet: Annotated[bool, Option("--quiet", help="Print nothing but errors.")] = False
    log: Annotated[
        Path | None, Option("--log", metavar="FILE", help="Also write the messages to this file."), WRITTEN
    ] = None
    summary: Annotated[
        Path | None,
        Option("--summary", metavar="FILE", help="Write the counts, fitted parameters, time and memory as JSON."),
        WRITTEN,
    ] = None
    version: Version = False

    @contextmanager
    def start(self) -> Iterator[Runtime]:
        """Open the log and the summary, and give the job its runtime. The summary is written if the job ends well."""
        report = self.invocation.report
        with all_or_none(), report.open_files(self.invocation.inputs, self.invocation.outputs, self.log, self.summary):
            with Runtime(getattr(self, "threads", 1), getattr(self, "seed", 1), report.stage) as runtime:
                yield runtime
            report.write_summary(runtime.summary)
        report.say_summary(runtime.summary)


@dataclass(frozen=True)
class ThreadedRun(RunOptions):
    threads: Annotated[
        int,
        Option("--threads", metavar="N", min=1, max=MAX_THREADS, help="Threads to use. Results do not depend on it."),
    ] = 1


@dataclass(frozen=True)
class SeededRun(ThreadedRun):
    seed: Annotated[int, Option("--seed", metavar="N", min=0, help="Seed for the random choices.")] = 1


@dataclass(frozen=True)
class MapOptions:
    genetic_map: Annotated[
        Path | None,
        Option("--map", metavar="FILE", help="Genetic map in any common layout. Without one, 1 cM/Mb is assumed."),
    ] = None
    map_format: Annotated[
        MapFormat | None,
        Option("--map-format", help="The layout of the map. It is needed only if the file is ambiguous."),
    ] = None


@dataclass(frozen=True)
class RelativeMapOptions(MapOptions):
    """The map says only how ρ varies, and the command fits its scale."""

    genetic_map: Annotated[
        Path | None, Option("--map", metavar="FILE", help="Genetic map in any common layout. Without one, ρ is even.")
    ] = None


@dataclass(frozen=True)
class Sexes:
    sexes: Annotated[
        Path | None,
        Option(
            "--sexes",
            metavar="FILE",
            help="A PLINK .fam or .psam, or a table of sample and sex. By default, X shows who is male.",
        ),
    ] = None


@dataclass(frozen=True)
class Selection:
    regions: RegionsOption = None
    regions_file: RegionsFile = None
    samples: Annotated[
        str | None,
        Option(
            "--samples", "-s", metavar="LIST", help="Only these samples, with commas between; ^LIST leaves them out."
        ),
    ] = None
    samples_file: Annotated[
        str | None,
        Option(
            "--samples-file",
            "-S",
            metavar="FILE",
            help="Only the samples in this file, one a line; ^FILE leaves them out.",
        ),
        READ,
    ] = None

    def of(
        self,
        target: Path,
        maps: MapOptions | None = None,
        reference: Path | None = None,
        *,
        sexes: Sexes | None = None,
        pedigree: Path | None = None,
    ) -> StudyFiles:
        from csdtools.data.regions import Regions
        from csdtools.io.text.regions import read_regions
        from csdtools.io.text.samples import SampleChoice
        from csdtools.pipelines.inputs import StudyFiles

        if self.regions is not None and self.regions_file:
            raise UsageError("give --regions or --regions-file, not both")
        maps = maps or MapOptions()
        choice = SampleChoice.from_options(self.samples, self.samples_file)
        return StudyFiles(
            target,
            reference,
            maps.genetic_map,
            maps.map_format,
            read_regions(self.regions_file) if self.regions_file else Regions(self.regions),
            choice,
            sexes.sexes if sexes else None,
            pedigree,
        )


@dataclass(frozen=True)
class CoverageOptions:
    data: Annotated[
        DataKind | None,
        Option(
            "--data",
            help="sequence: the bases between records were seen, and are identical. array: only the records are loci. "
            "By default it is worked out from the data, and reported.",
        ),
    ] = None
    mask: Annotated[Path | None, Option("--mask", metavar="BED", help="Leave out these bases, as not observed.")] = None
    callable_bases: Annotated[
        Path | None, Option("--callable", metavar="BED", help="Only these bases were observed.")
    ] = None

    def read(self) -> Coverage:
        from csdtools.io.text.masks import read_bed
        from csdtools.qc.linked import Coverage

        mask = read_bed(self.mask) if self.mask else None
        return Coverage(self.data, mask, read_bed(self.callable_bases) if self.callable_bases else None)


@dataclass(frozen=True)
class VcfOutput:
    invocation: Invocation
    output: Output = Path("-")
    output_type: Annotated[
        str | None,
        Option(
            "--output-type",
            "-O",
            metavar="v|z|b|u[0-9]",
            help="v: VCF, z: bgzipped VCF, b: BCF, u: uncompressed BCF. A digit sets the level of compression. As in "
            "bcftools, a name that ends in .vcf, .vcf.gz or .bcf decides the type itself.",
        ),
    ] = None
    write_index: Annotated[
        bool, Option("--write-index", "-W", help="Also write a CSI index, or with -W=tbi a tabix index.")
    ] = False
    index_format: Annotated[IndexFormat, Option("--index-format", hidden=True)] = IndexFormat.CSI
    no_version: Annotated[bool, Option("--no-version", help="Leave the version and the command out of the header.")] = (
        False
    )

    def __post_init__(self) -> None:
        if index := self.options().index_path:
            self.invocation.outputs.append(index)

    def options(self) -> VcfOptions:
        from csdtools.io.vcf.writer import VcfOptions

        provenance = {"csdtools_version": __version__, "csdtools_command": shlex.join(self.invocation.command_line)}
        if not (given := re.fullmatch(r"([vzbu]?)(\d?)", self.output_type or "")):
            raise UsageError(f"--output-type is {self.output_type!r}; give v, z, b or u, and any level as in z6")
        return VcfOptions(
            self.output,
            OutputType.of(self.output, given[1]),
            self.index_format if self.write_index else None,
            None if self.no_version else provenance,
            int(given[2]) if given[2] else None,
        )


@dataclass(frozen=True)
class SamplingLimits:
    most_histories: Annotated[
        int | None,
        Option(
            "--most-histories",
            metavar="N",
            min=1,
            help="Stop sampling after this many histories. The default takes about a minute.",
        ),
    ] = None
    seconds: Annotated[
        float | None,
        Option("--seconds", metavar="S", help="Stop sampling after this time. The result then depends on the machine."),
    ] = None

    def stopping(self, ess: int) -> Stopping:
        from csdtools.inference.importance_sampling import Stopping

        check_range("--seconds", self.seconds, 1e-3, 1e9)
        return Stopping(ess, self.most_histories, self.seconds)
