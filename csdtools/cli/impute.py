"""The options of csd-impute."""

from pathlib import Path
from typing import Annotated

from typer import Option

from csdtools.cli import groups, options
from csdtools.cli.command import WRITTEN
from csdtools.cli.targets import WeighedTarget

EXAMPLE = "csd-impute study.vcf.gz --reference panel.csdp --map chr20.map -o imputed.bcf"


def run(
    *,
    target: WeighedTarget,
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

    names = format_fields([name.strip().upper() for name in fields.split(",")])
    options.check_range("--min-r2", min_r2, 0, 1)
    study = target.within(selection.of(Path(), maps, reference, sexes=sexes), execution)
    job = ImputeJob(study, vcf.options(), names, least_r2=min_r2, report=report, sites=sites)
    with execution.start() as runtime:
        impute_files(job, runtime)
