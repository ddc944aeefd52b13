"""csd-histories."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from csdtools.base.choices import HISTORY_ESS, LOWEST_THETA, HistoryMethod
from csdtools.cli import groups, options
from csdtools.cli.command import WRITTEN

EXAMPLE = "csd-histories mitochondria.fasta --root chimpanzee --theta 2,3,4,5,6 -o curve.tsv --tree gene.nwk"


def run(
    *,
    source: Annotated[
        Path, Argument(metavar="INPUT", help="One locus, as aligned FASTA, VCF or BCF; - is standard input.")
    ],
    theta: Annotated[
        str | None,
        Option("--theta", metavar="X,...", help="For the whole locus. By default, around Watterson's estimate."),
    ] = None,
    method: Annotated[
        HistoryMethod | None,
        Option(
            "--method",
            help="exact: the recursion. The others sample, by these proposals. sd: Stephens-Donnelly. gt: "
            "Griffiths-Tavaré. combinatorial: every history equally. gt-corrected: gt times the number of histories. "
            "The default is exact if that is quick, and otherwise sd.",
        ),
    ] = None,
    root: Annotated[
        str,
        Option(
            "--root",
            metavar="unknown|ref|aa|NAME",
            help="The ancestral alleles are not known; are REF; are INFO/AA; or are those of this outgroup.",
        ),
    ] = "unknown",
    ess: options.Ess = HISTORY_ESS,
    limits: groups.SamplingLimits,
    fasta: Annotated[bool, Option("--fasta", help="The input is FASTA; needed only for a pipe.")] = False,
    mask: Annotated[Path | None, Option("--mask", metavar="BED", help="Leave out these sites, or columns.")] = None,
    output: options.Output = Path("-"),
    tree: Annotated[
        Path | None, Option("--tree", metavar="FILE", help="Also write the perfect phylogeny as Newick."), WRITTEN
    ] = None,
    selection: groups.Selection,
    execution: groups.SeededRun,
) -> None:
    """Give the likelihood over θ of a locus that does not recombine, under infinite sites, and count its histories.

    The output is a table of theta, log_likelihood, std_error, ess, histories and trusted. The summary has the likeliest
    θ, and the number of states of the ancestral graph.
    """
    from csdtools.pipelines.histories import HistoryJob, compute_histories

    thetas = options.numbers("--theta", theta, LOWEST_THETA)
    choice = selection.of(source).samples
    job = HistoryJob(
        source, output, limits.stopping(ess), thetas, method, root, fasta, tree, mask, selection.regions, choice
    )
    with execution.start() as runtime:
        compute_histories(job, runtime)
