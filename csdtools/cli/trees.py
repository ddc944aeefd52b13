"""csd-trees."""

from pathlib import Path
from typing import Annotated

from typer import Option

from csdtools.base.choices import TreeMethod
from csdtools.cli import options

EXAMPLE = "csd-trees sample.vcf.gz --map genetic.map --mutation-rate 1.25e-8 -o sample.trees"


def run(
    target: options.Input,
    genetic_map: options.ShapeMap = None,
    map_format: options.MapFormatOption = None,
    mutation_rate: options.TimeScale = None,
    step: options.Step = 10_000,
    at: Annotated[
        str | None,
        Option(
            "--at", metavar="LIST", help="Only at these: chr:pos, or the steps in chr:start-end, with commas between."
        ),
    ] = None,
    method: Annotated[
        TreeMethod, Option("--method", help="Which pseudo-posterior. pairwise is nearer the truth, and faster.")
    ] = TreeMethod.PAIRWISE,
    draws: Annotated[
        int | None,
        Option(
            "--draws", metavar="N", min=1, max=10_000, help="Draw N trees at each position, in place of one estimate."
        ),
    ] = None,
    ancestral: options.Ancestral = False,
    data: options.Data = None,
    mask: options.Mask = None,
    callable_bases: options.CallableBases = None,
    output: options.Output = Path("-"),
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
    """Estimate or draw the genealogy of the haplotypes at positions along the genome, from sequence data.

    An output that ends in .trees is a tskit tree sequence. Any other is Newick, a tree a line, whose leaves are
    SAMPLE.1 and SAMPLE.2 and whose root is named for its position. Unphased samples are phased first.
    """
    from csdtools.cli.reporting import Report
    from csdtools.data.regions import Regions
    from csdtools.inference.pairwise.regions import Dating
    from csdtools.io.text.samples import SampleChoice
    from csdtools.pipelines.inputs import StudyFiles
    from csdtools.pipelines.trees import TreesJob, estimate_trees
    from csdtools.qc.linked import Coverage

    with Report("csd-trees", quiet) as report:
        options.check_mutation_rate(mutation_rate)
        choice = SampleChoice.from_options(samples, samples_file)
        report.open_files([target, genetic_map, mask, callable_bases, choice.file], [output], log, summary)
        study = StudyFiles(target, None, genetic_map, map_format, Regions(regions), choice)
        dating = Dating(study, Coverage(data, mask, callable_bases), mutation_rate, step, threads, seed, ancestral)
        report.close_with(estimate_trees(TreesJob(dating, output, method, draws, Regions(at) if at else None), report))
