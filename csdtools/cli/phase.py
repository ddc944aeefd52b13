"""The options of csd-phase."""

from pathlib import Path
from typing import Annotated

from typer import Option

from csdtools.base.choices import DEFAULT_PASSES, MOST_PASSES
from csdtools.cli import groups
from csdtools.cli.targets import WeighedTarget

EXAMPLE = "csd-phase study.vcf.gz --map chr20.map -o phased.bcf"


def run(
    *,
    target: WeighedTarget,
    reference: Annotated[
        Path | None, Option("--reference", metavar="FILE", help="Phased reference panel, as .csdp, VCF or BCF.")
    ] = None,
    maps: groups.MapOptions,
    pedigree: Annotated[
        Path | None, Option("--pedigree", metavar="FILE", help="A PLINK .fam, or a table of child, father and mother.")
    ] = None,
    scaffold: Annotated[
        Path | None,
        Option("--scaffold", metavar="FILE", help="Phased genotypes of these samples at some sites, as VCF or BCF."),
    ] = None,
    ignore_phase: Annotated[
        bool, Option("--ignore-phase", help="Discard the phase that the target has already.")
    ] = False,
    keep_missing: Annotated[bool, Option("--keep-missing", help="Leave missing calls as they are.")] = False,
    confidence: Annotated[
        bool, Option("--confidence", help="Add the field PP: the probability that a heterozygote's phase is right.")
    ] = False,
    passes: Annotated[
        int,
        Option("--passes", metavar="N", min=1, max=MOST_PASSES, help="More passes are slower and a bit more accurate."),
    ] = DEFAULT_PASSES,
    vcf: groups.VcfOutput,
    sexes: groups.Sexes,
    selection: groups.Selection,
    execution: groups.SeededRun,
) -> None:
    """Phase a cohort by itself, or any number of samples against a reference panel.

    Missing calls are filled and marked, and phase that is known already is kept. Every record is copied with
    its fields, except for the tags of its old phase. With a panel, the doubtful calls of shallow samples are decided
    from their PL or GL, or from the reads, and are marked too. All rates are fitted from the data.
    """
    from csdtools.methods.phase.phaser import PhaseOptions
    from csdtools.pipelines.phase import PhaseJob, phase_files

    study = target.within(selection.of(Path(), maps, reference, sexes=sexes, pedigree=pedigree), execution)
    settings = PhaseOptions(ignore_phase=ignore_phase, keep_missing=keep_missing, passes=passes)
    job = PhaseJob(study, vcf.options(), settings, scaffold=scaffold, confidence=confidence)
    with execution.start() as runtime:
        phase_files(job, runtime)
