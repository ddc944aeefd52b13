"""The options of csd-impute."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from csdtools.base.errors import UsageError
from csdtools.cli import groups, options
from csdtools.cli.command import WRITTEN
from csdtools.cli.ligate import listed_in

EXAMPLE = "csd-impute study.vcf.gz --reference panel.csdp --map chr20.map -o imputed.bcf"


def run(
    *,
    targets: Annotated[
        list[Path] | None,
        Argument(
            metavar="TARGET...",
            help="The study, as one VCF or BCF file (- is standard input), or as indexed BAM or CRAM files.",
        ),
    ] = None,
    reference: Annotated[
        Path, Option("--reference", metavar="FILE", help="Phased reference panel, as .csdp, VCF or BCF.")
    ],
    maps: groups.MapOptions,
    vcf: groups.VcfOutput,
    fields: Annotated[
        str, Option("--fields", metavar="LIST", help="FORMAT fields among GT, DS, HDS and GP. GT is always written.")
    ] = "GT,DS",
    min_r2: Annotated[
        float, Option("--min-r2", metavar="R2", help="Leave out imputed records whose R2 is lower for every ALT.")
    ] = 0,
    sites: Annotated[
        Path | None, Option("--sites", metavar="FILE", help="Also write a table of each ALT's AF, R2 and ER2."), WRITTEN
    ] = None,
    report: Annotated[
        Path | None,
        Option("--report", metavar="FILE", help="Also write the HTML page of csd-qc, with R2 by frequency."),
        WRITTEN,
    ] = None,
    ignore_likelihoods: Annotated[
        bool, Option("--ignore-likelihoods", help="Take GT for certain, even if PL or GL shows it to be doubtful.")
    ] = False,
    bam_list: Annotated[
        Path | None, Option("--bam-list", metavar="FILE", help="A file that lists BAM or CRAM files, one on each line.")
    ] = None,
    fasta: Annotated[
        Path | None, Option("--fasta", metavar="FILE", help="The indexed genome that CRAM files were made with.")
    ] = None,
    deaminated: Annotated[
        bool, Option("--deaminated", help="Allow for C read as T, and G as A, in BAM or CRAM files of ancient DNA.")
    ] = False,
    sexes: groups.Sexes,
    selection: groups.Selection,
    execution: groups.SeededRun,
) -> None:
    """Impute the sites of a reference panel into study samples, which are phased first if they need it.

    Sure calls are kept, missing ones are filled, and sites that only the target has are passed through. Samples with
    shallow reads are imputed from their PL or GL, or from the reads. All rates are fitted from the data.
    """
    from csdtools.io.vcf.imputed import format_fields
    from csdtools.pipelines.impute import ImputeJob, impute_files
    from csdtools.pipelines.inputs import Alignments

    names = format_fields([name.strip().upper() for name in fields.split(",")])
    options.check_range("--min-r2", min_r2, 0, 1)
    paths = [*(targets or []), *listed_in(bam_list, execution)]
    if not paths:
        raise UsageError("there is no target; name a VCF or BCF file, or BAM or CRAM files, or give --bam-list")
    has_reads = bool(bam_list) or any(path.suffix.lower() in (".bam", ".cram") for path in paths)
    if has_reads and ignore_likelihoods:
        raise UsageError("--ignore-likelihoods needs a VCF or BCF target, since reads have no GT")
    if not has_reads and (fasta or deaminated):
        raise UsageError("--fasta and --deaminated need BAM or CRAM files as the target")
    if not has_reads and len(paths) > 1:
        raise UsageError("give one VCF or BCF target; join several with bcftools merge or bcftools concat")
    study = selection.of(paths[0], maps, reference, sexes=sexes)
    job = ImputeJob(
        study,
        vcf.options(),
        names,
        least_r2=min_r2,
        report=report,
        sites=sites,
        ignore_likelihoods=ignore_likelihoods,
        alignments=Alignments(paths, fasta, deaminated) if has_reads else None,
    )
    with execution.start() as runtime:
        impute_files(job, runtime)
