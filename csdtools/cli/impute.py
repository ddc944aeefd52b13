"""csd-impute."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from csdtools.cli import options

EXAMPLE = "csd-impute study.vcf.gz --reference panel.csdp --map chr20.map -o imputed.bcf"


def run(
    context: Context,
    target: options.Target,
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
    """Impute the sites of a reference panel into study samples, which are phased first if they need it.

    Calls are kept, missing ones are filled, and sites that only the target has are passed through. All rates are
    fitted from the data.
    """
    from csdtools.cli.reporting import Report
    from csdtools.data.regions import Regions
    from csdtools.io.text.samples import SampleChoice
    from csdtools.io.vcf.imputed import format_fields
    from csdtools.pipelines.impute import ImputeJob, impute_files
    from csdtools.pipelines.inputs import StudyFiles

    with Report("csd-impute", quiet) as report:
        names = format_fields([name.strip().upper() for name in fields.split(",")])
        vcf = options.vcf_output(context, output, output_type, write_index, no_version)
        choice = SampleChoice.from_options(samples, samples_file)
        report.open_files([target, reference, genetic_map, choice.file], [output, vcf.index_path], log, summary)
        study = StudyFiles(target, reference, genetic_map, map_format, Regions(regions), choice)
        report.close_with(impute_files(ImputeJob(study, vcf, names, threads, seed), report))
