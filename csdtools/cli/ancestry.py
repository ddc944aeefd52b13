"""The options of csd-ancestry."""

from pathlib import Path
from typing import Annotated

from typer import Option

from csdtools.cli import groups, options
from csdtools.cli.command import WRITTEN

EXAMPLE = "csd-ancestry study.vcf.gz --reference panel.csdp --demes panel.tsv --map chr20.map -o ancestry.vcf.gz"


def run(
    *,
    target: options.Target,
    reference: Annotated[
        Path, Option("--reference", metavar="FILE", help="Phased reference panel, as .csdp, VCF or BCF.")
    ],
    demes: Annotated[
        Path,
        Option("--demes", metavar="FILE", help="Table of the panel's samples and their demes. Others are not used."),
    ],
    deme_column: options.DemeColumn = None,
    maps: groups.MapOptions,
    vcf: groups.VcfOutput,
    tracts: Annotated[
        Path | None, Option("--tracts", metavar="FILE", help="Also write each haplotype's tracts, as BED."), WRITTEN
    ] = None,
    proportions: Annotated[
        Path | None,
        Option("--proportions", metavar="FILE", help="Also write a table of each sample's global proportions."),
        WRITTEN,
    ] = None,
    plot: Annotated[
        Path | None,
        Option("--plot", metavar="FILE", help="Also draw painted chromosomes, as .png, .svg or .pdf."),
        WRITTEN,
    ] = None,
    keep_phase: Annotated[
        bool, Option("--keep-phase", help="Allow for errors of phase, but do not mend them in the outputs.")
    ] = False,
    sexes: groups.Sexes,
    selection: groups.Selection,
    execution: groups.SeededRun,
) -> None:
    """Infer which deme of a reference panel each haplotype descends from, at each site.

    The output has GT with FLARE's fields AN1, AN2, ANP1 and ANP2. Unphased samples are phased first. The proportions
    and the age of the mixture are fitted, and a source that has no panel is reported as unknown.
    """
    from csdtools.io.text.demes import DemeTable
    from csdtools.pipelines.ancestry import AncestryJob, paint_files

    study = selection.of(target, maps, reference, sexes=sexes)
    job = AncestryJob(study, DemeTable(demes, deme_column), vcf.options(), keep_phase, tracts, proportions, plot)
    with execution.start() as runtime:
        paint_files(job, runtime)
