"""The options of csd-impute."""

from pathlib import Path
from typing import Annotated

from typer import Option

from csdtools.cli import groups, options

EXAMPLE = "csd-impute study.vcf.gz --reference panel.csdp --map chr20.map -o imputed.bcf"


def run(
    *,
    target: options.Target,
    reference: Annotated[
        Path, Option("--reference", metavar="FILE", help="Phased reference panel, as .csdp, VCF or BCF.")
    ],
    maps: groups.MapOptions,
    vcf: groups.VcfOutput,
    fields: Annotated[
        str, Option("--fields", metavar="LIST", help="FORMAT fields among GT, DS, HDS and GP. GT is always written.")
    ] = "GT,DS",
    sexes: groups.Sexes,
    selection: groups.Selection,
    execution: groups.SeededRun,
) -> None:
    """Impute the sites of a reference panel into study samples, which are phased first if they need it.

    Calls are kept, missing ones are filled, and sites that only the target has are passed through. All rates are
    fitted from the data.
    """
    from csdtools.io.vcf.imputed import format_fields
    from csdtools.pipelines.impute import ImputeJob, impute_files

    names = format_fields([name.strip().upper() for name in fields.split(",")])
    with execution.start() as runtime:
        impute_files(ImputeJob(selection.of(target, maps, reference, sexes=sexes), vcf.options(), names), runtime)
