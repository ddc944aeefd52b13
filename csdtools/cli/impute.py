"""csd-impute."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from .. import __version__
from ..choices import OutputType
from . import options

EXAMPLE = "csd-impute study.vcf.gz --reference panel.csdp --map chr20.map -o imputed.bcf"


def run(
    context: Context,
    target: Annotated[
        Path, Argument(metavar="TARGET", help="Phased genotypes of the study, as VCF or BCF; - is standard input.")
    ],
    reference: Annotated[
        Path, Option("--reference", metavar="FILE", help="Phased reference panel, as .csdp, VCF or BCF.")
    ],
    genetic_map: options.Map = None,
    map_format: options.MapFormatOption = None,
    output: options.Output = Path("-"),
    output_type: options.OutputTypeOption = None,
    fields: Annotated[
        str, Option("--fields", metavar="LIST", help="FORMAT fields among GT, DS, HDS and GP. GT is always written.")
    ] = "GT,DS",
    write_index: options.WriteIndex = False,
    no_version: options.NoVersion = False,
    regions: options.RegionsOption = None,
    samples: options.Samples = None,
    samples_file: options.SamplesFile = None,
    threads: options.Threads = 1,
    seed: options.Seed = 1,
    quiet: options.Quiet = False,
    log: options.Log = None,
    summary: options.SummaryFile = None,
    version: options.Version = False,
) -> None:
    """Impute the sites of a reference panel into phased study samples.

    Calls are kept, missing ones are filled, and sites that only the target has are passed through. All rates are
    fitted from the data.
    """
    from ..formats.imputed_vcf import VcfOptions
    from ..formats.regions import Regions
    from ..formats.samples import SampleChoice
    from ..pipelines.impute import ImputeJob, impute_files
    from .reporting import Report

    with Report("csd-impute", quiet) as report:
        provenance = {"csdtools_version": __version__, "csdtools_command": shlex.join(context.obj)}
        names = [name.strip().upper() for name in fields.split(",")]
        kind = output_type or OutputType.from_name(output)
        vcf = VcfOptions(output, kind, names, write_index, None if no_version else provenance)
        choice = SampleChoice.from_options(samples, samples_file)
        report.open_files([target, reference, genetic_map, choice.file], [output, vcf.index_path], log, summary)
        job = ImputeJob(target, reference, vcf, genetic_map, map_format, Regions(regions), choice, threads, seed)
        report.close_with(impute_files(job, report))
