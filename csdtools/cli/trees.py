"""csd-trees."""

from pathlib import Path
from typing import Annotated

from typer import Option

from csdtools.base.choices import TreeMethod
from csdtools.cli import groups, options

EXAMPLE = "csd-trees sample.vcf.gz --map genetic.map --mutation-rate 1.25e-8 -o sample.trees"


def run(
    *,
    target: options.Input,
    maps: groups.RelativeMapOptions,
    mutation_rate: options.TimeScale = None,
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
    """Estimate or draw the genealogy of the haplotypes at positions along the genome, from sequence data.

    An output that ends in .trees is a tskit tree sequence. Any other is Newick, a tree a line, whose leaves are
    SAMPLE.1 and SAMPLE.2 and whose root is named for its position. Unphased samples are phased first.
    """
    from csdtools.data.regions import Regions
    from csdtools.inference.pairwise.study import TimeSettings
    from csdtools.pipelines.trees import TreesJob, write_trees

    options.check_mutation_rate(mutation_rate)
    with execution.start() as runtime:
        job = TreesJob(
            files=selection.of(target, maps),
            settings=TimeSettings(coverage.read(), mutation_rate, step),
            ancestral=ancestral,
            output=output,
            method=method,
            draws=draws,
            at=Regions(at) if at else None,
        )
        write_trees(job, runtime)
