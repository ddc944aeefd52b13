"""csd-trees."""

from pathlib import Path
from typing import Annotated

from typer import Option

from csdtools.base.choices import TreeMethod
from csdtools.cli import groups, options
from csdtools.cli.command import WRITTEN

EXAMPLE = "csd-trees sample.vcf.gz --map genetic.map --mutation-rate 1.25e-8 -o sample.trees"


def run(
    *,
    target: options.Input,
    maps: groups.RelativeMapOptions,
    mutation_rate: options.TimeScale = None,
    demes: Annotated[
        Path | None,
        Option("--demes", metavar="FILE", help="Table of samples and their demes, to be the genealogy's populations."),
    ] = None,
    deme_column: options.DemeColumn = None,
    ages: Annotated[
        Path | None,
        Option("--ages", metavar="FILE", help="Write the age of each derived allele, with a 95% interval."),
        WRITTEN,
    ] = None,
    ibd: Annotated[
        Path | None,
        Option("--ibd", metavar="FILE", help="Write the long segments that any two haplotypes share by descent."),
        WRITTEN,
    ] = None,
    ibd_length: Annotated[
        float, Option("--ibd-length", metavar="CM", help="The shortest segment that --ibd reports.")
    ] = 2,
    step: options.Step = 10_000,
    at: Annotated[
        str | None,
        Option(
            "--at",
            metavar="LIST",
            help="Give trees only at each chr:pos, or at the steps in each chr:start-end, with commas between.",
        ),
    ] = None,
    method: Annotated[
        TreeMethod,
        Option("--method", help="The pseudo-posterior to use. The pairwise one is nearer the truth, and faster."),
    ] = TreeMethod.PAIRWISE,
    draws: Annotated[
        int | None,
        Option(
            "--draws", metavar="N", min=1, max=10_000, help="Draw N trees at each position, in place of one estimate."
        ),
    ] = None,
    ancestral: options.Ancestral = False,
    coverage: groups.CoverageOptions,
    output: options.Output = Path("-"),
    selection: groups.Selection,
    execution: groups.SeededRun,
) -> None:
    """Infer the genealogy of the haplotypes along the genome, from sequence data.

    An output that ends in .trees is a tskit tree sequence with shared nodes and every site. Several chromosomes get a
    file each, as in sample.chr1.trees. Any other output is Newick, with a separate tree at each --step, whose leaves
    are SAMPLE.1 and SAMPLE.2 and whose root is named for its position. With --at, --draws or --method leave-one-out,
    a .trees file has such separate trees too. If --ages or --ibd is given without --output, no trees are written.
    Unphased samples are phased first.
    """
    from csdtools.data.regions import Regions
    from csdtools.data.trees import IBD_LENGTHS
    from csdtools.inference.pairwise.study import TimeSettings
    from csdtools.io.text.demes import DemeTable
    from csdtools.pipelines.trees import TreesJob, write_trees

    options.check_mutation_rate(mutation_rate)
    options.check_range("--ibd-length", ibd_length, *IBD_LENGTHS)
    with execution.start() as runtime:
        job = TreesJob(
            files=selection.of(target, maps),
            settings=TimeSettings(coverage.read(), mutation_rate, step),
            ancestral=ancestral,
            output=output,
            method=method,
            draws=draws,
            at=Regions(at) if at else None,
            demes=DemeTable(demes, deme_column) if demes else None,
            ages=ages,
            ibd=ibd,
            ibd_length=ibd_length,
            inputs=execution.invocation.inputs,
            outputs=execution.invocation.outputs,
            command_line=execution.invocation.command_line,
        )
        write_trees(job, runtime)
