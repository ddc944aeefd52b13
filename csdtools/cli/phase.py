"""csd-phase."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from csdtools.base.choices import DEFAULT_PASSES, MOST_PASSES
from csdtools.cli import options

EXAMPLE = "csd-phase study.vcf.gz --map chr20.map -o phased.bcf"


def run(
    context: Context,
    target: options.Target,
    reference: Annotated[
        Path | None, Option("--reference", metavar="FILE", help="Phased reference panel, as .csdp, VCF or BCF.")
    ] = None,
    genetic_map: options.Map = None,
    map_format: options.MapFormatOption = None,
    pedigree: Annotated[
        Path | None, Option("--pedigree", metavar="FILE", help="A PLINK .fam, or columns of child, father and mother.")
    ] = None,
    scaffold: Annotated[
        Path | None,
        Option("--scaffold", metavar="FILE", help="Phased genotypes of these samples at some sites, as VCF or BCF."),
    ] = None,
    ignore_phase: Annotated[
        bool, Option("--ignore-phase", help="Phase anew the genotypes that the target has phased already.")
    ] = False,
    keep_missing: Annotated[bool, Option("--keep-missing", help="Leave missing calls as they are.")] = False,
    confidence: Annotated[
        bool, Option("--confidence", help="Add the field PP: the probability that a heterozygote's phase is right.")
    ] = False,
    passes: Annotated[
        int,
        Option("--passes", metavar="N", min=1, max=MOST_PASSES, help="More are slower, and a little more accurate."),
    ] = DEFAULT_PASSES,
    output: options.Output = Path("-"),
    output_type: options.OutputTypeOption = None,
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
    """Phase a cohort by itself, or any number of samples against a reference panel.

    Missing calls are filled, and phase that is known already is kept. Every record and field survives: only GT
    changes, with the counts that follow from it. All rates are fitted from the data.
    """
    from csdtools.cli.reporting import Report
    from csdtools.data.regions import Regions
    from csdtools.io.text.samples import SampleChoice
    from csdtools.pipelines.inputs import StudyFiles
    from csdtools.pipelines.phase import PhaseJob, phase_files

    with Report("csd-phase", quiet) as report:
        vcf = options.vcf_output(context, output, output_type, write_index, no_version)
        choice = SampleChoice.from_options(samples, samples_file)
        inputs = [target, reference, genetic_map, pedigree, scaffold, choice.file]
        report.open_files(inputs, [output, vcf.index_path], log, summary)
        study = StudyFiles(target, reference, genetic_map, map_format, Regions(regions), choice)
        job = PhaseJob(
            study, vcf, pedigree, scaffold, not ignore_phase, not keep_missing, confidence, passes, threads, seed
        )
        report.close_with(phase_files(job, report))
