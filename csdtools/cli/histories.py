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
        Option("--theta", metavar="X,...", help="θ of the whole locus; by default, around Watterson's estimate."),
    ] = None,
    method: Annotated[
        HistoryMethod | None,
        Option(
            "--method",
            help="exact solves the recursion. The others sample histories: sd by the proposal of Stephens and "
            "Donnelly, gt by that of Griffiths and Tavaré, combinatorial all equally often, and gt-corrected as gt "
            "times the number of histories. The default is exact if that is quick, and otherwise sd.",
        ),
    ] = None,
    root: Annotated[
        str,
        Option(
            "--root",
            metavar="unknown|ref|aa|NAME",
            help="Take the ancestral alleles to be unknown, REF, INFO/AA, or those of the named outgroup.",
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

    job = HistoryJob(
        thetas=options.numbers("--theta", theta, LOWEST_THETA),
        files=selection.of(source),
        is_fasta=fasta,
        mask=mask,
        root=root,
        method=method,
        stopping=limits.stopping(ess),
        output=output,
        tree=tree,
    )
    with execution.start() as runtime:
        compute_histories(job, runtime)
