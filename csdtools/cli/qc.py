"""The options of csd-qc."""

from pathlib import Path
from typing import Annotated

from typer import Option

from csdtools.cli import groups, options
from csdtools.cli.command import WRITTEN

EXAMPLE = "csd-qc study.vcf.gz --reference panel.csdp --pedigree study.fam -o report.html --sites sites.tsv"


def run(
    *,
    target: options.Target,
    reference: Annotated[
        Path | None, Option("--reference", metavar="FILE", help="Phased reference panel, as .csdp, VCF or BCF.")
    ] = None,
    pedigree: Annotated[
        Path | None, Option("--pedigree", metavar="FILE", help="A PLINK .fam, or a table of child, father and mother.")
    ] = None,
    sexes: groups.Sexes,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Where to write the page; - is standard output."), WRITTEN
    ],
    sites: Annotated[
        Path | None, Option("--sites", metavar="FILE", help="Also write a table with a row for each site."), WRITTEN
    ] = None,
    per_sample: Annotated[
        Path | None,
        Option("--per-sample", metavar="FILE", help="Also write a table with a row for each sample."),
        WRITTEN,
    ] = None,
    per_region: Annotated[
        Path | None,
        Option("--per-region", metavar="FILE", help="Also write a table with a row for each region."),
        WRITTEN,
    ] = None,
    selection: groups.Selection,
    execution: groups.ThreadedRun,
) -> None:
    """Check a study before imputation, and report on it in one HTML page.

    The page says what is wrong and what to do. It shows allele frequencies against the panel, the sites that are
    repaired or set aside, call rates, heterozygosity, sexes, duplicate samples, Mendel errors, and regions with too few
    typed sites. The study's file is not changed.
    """
    from csdtools.pipelines.qc import ReportFiles, qc_files

    study = selection.of(target, reference=reference, sexes=sexes, pedigree=pedigree)
    with execution.start() as runtime:
        qc_files(study, ReportFiles(output, sites, per_sample, per_region), runtime)
