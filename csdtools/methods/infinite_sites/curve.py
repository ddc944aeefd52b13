"""The likelihood of a gene tree over θ, and its peak. One set of histories serves every θ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from csdtools._core.exact.histories import GeneTreeSampler, Proposal
from csdtools.base.choices import HistoryMethod
from csdtools.base.runtime import Runtime
from csdtools.base.threads import per_thread
from csdtools.data.arrays import Float64
from csdtools.inference.importance_sampling import Estimates, ImportanceSampler, Stopping, estimate
from csdtools.inference.peaks import peak_of
from csdtools.methods.infinite_sites import graph
from csdtools.methods.infinite_sites.paths import path_tables
from csdtools.methods.infinite_sites.tree import GeneTree

_PROPOSALS = {
    HistoryMethod.GT: Proposal.GRIFFITHS_TAVARE,
    HistoryMethod.SD: Proposal.STEPHENS_DONNELLY,
    HistoryMethod.COMBINATORIAL: Proposal.UNIFORM,
    HistoryMethod.GT_CORRECTED: Proposal.CORRECTED,
}
_PEAK_GRID = 2 ** np.linspace(-3, 3, 19)  # The peak is sought among these multiples of Watterson's θ.
_QUICK_SHARE = 0.02  # At this share of the largest graph, the exact method is as quick as sampling.
_DEFAULT_WORK = 4e10  # Work is events times vertices, and this much takes about a minute.
_WORK_IN_BATCH = 2e7


class ThetaCurve(NamedTuple):
    thetas: Float64
    estimates: Estimates
    likeliest: float


def watterson(tree: GeneTree) -> float:
    return tree.sites / float(np.sum(1 / np.arange(1, max(len(tree.homes), 2))))


def default_method(tree: GeneTree) -> HistoryMethod:
    return HistoryMethod.EXACT if graph.is_small(tree, _QUICK_SHARE) else HistoryMethod.SD


def likelihood_curve(
    tree: GeneTree, thetas: Sequence[float], method: HistoryMethod, stopping: Stopping, runtime: Runtime
) -> ThetaCurve:
    """Without `thetas`, the curve runs from half to twice Watterson's estimate."""
    middle = watterson(tree) or 1
    shown = np.array(thetas or [float(f"{middle * 2**power:.3g}") for power in np.linspace(-1, 1, 11)])
    rows = slice(len(shown))
    grid = np.append(shown, middle * _PEAK_GRID)
    lineages = np.arange(len(tree.homes) + 1)[:, None].clip(2)
    mutation_logs = np.log(grid / (lineages * (lineages - 1 + grid)))
    if method is HistoryMethod.EXACT:
        sums = Estimates.exactly(graph.log_sum_over_histories(tree, mutation_logs))
    else:
        proposal = _PROPOSALS[method]
        driving_theta = float(np.exp(np.log(shown).mean()))
        paths = path_tables(tree) if proposal >= Proposal.UNIFORM else None
        kernel = per_thread(lambda: GeneTreeSampler(tree, proposal, driving_theta, mutation_logs, paths))
        work = (len(tree.homes) + tree.sites) * (tree.sites + 20) * (4 if paths else 1) + 10 * len(grid)
        sampler = ImportanceSampler(
            lambda count, seed: kernel().sample(count, seed),
            draws_in_batch=int(np.clip(_WORK_IN_BATCH // work, 32, 8192)),
            most_draws=int(max(_DEFAULT_WORK // work, 1000)),
            judged=rows,
        )
        sums = estimate(sampler, stopping, runtime.workers, [runtime.seed])
    logs = sums.log_likelihood + (mutation_logs[2:] - np.log(grid)).sum(axis=0)  # All histories share the coalescences.
    estimates = Estimates(logs[rows], sums.std_error[rows], sums.ess[rows], sums.samples)
    if not tree.sites:
        return ThetaCurve(shown, estimates, 0)
    # Another θ would need the histories again, so the search runs on a quartic through the best five of the grid.
    best = len(shown) + int(logs[len(shown) :].argmax())
    near = np.clip(best, len(shown) + 2, len(grid) - 3) + np.arange(-2, 3)
    quartic = np.polynomial.Polynomial.fit(np.log(grid[near]), logs[near], 4)
    log_theta = peak_of(quartic, np.log(grid[best]), 1e-3, *quartic.domain)
    return ThetaCurve(shown, estimates, float(np.exp(np.clip(log_theta, *quartic.domain))))
