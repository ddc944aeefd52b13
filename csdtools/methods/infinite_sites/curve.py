"""The likelihood of a gene tree over θ, and its peak. One set of histories serves every θ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from csdtools._core.exact import histories
from csdtools._core.exact.histories import Proposal
from csdtools.base.choices import HistoryMethod
from csdtools.base.threads import Workers, per_thread
from csdtools.data.arrays import Float64
from csdtools.inference.importance_sampling import Estimates, ImportanceSampler, Stopping, estimate
from csdtools.methods.infinite_sites import graph
from csdtools.methods.infinite_sites.paths import paths_of
from csdtools.methods.infinite_sites.tree import GeneTree

_PROPOSALS = {
    HistoryMethod.GT: Proposal.GRIFFITHS_TAVARE,
    HistoryMethod.SD: Proposal.STEPHENS_DONNELLY,
    HistoryMethod.COMBINATORIAL: Proposal.UNIFORM,
    HistoryMethod.GT_CORRECTED: Proposal.CORRECTED,
}
_AROUND = 2 ** np.linspace(-3, 3, 19)  # multiples of Watterson's θ, among which the peak is sought
_WORK, _WORK_IN_BATCH = 4e10, 2e7  # in events times vertices: by default about a minute


class Curve(NamedTuple):
    thetas: Float64
    estimates: Estimates
    likeliest: float


def watterson(tree: GeneTree) -> float:
    return tree.sites / float(np.sum(1 / np.arange(1, max(len(tree.homes), 2))))


def likelihood_curve(
    tree: GeneTree, thetas: Sequence[float], method: HistoryMethod, stopping: Stopping, workers: Workers, seed: int
) -> Curve:
    """Without `thetas`, it is drawn from half to twice Watterson's estimate."""
    middle = watterson(tree) or 1
    shown = np.array(thetas or [float(f"{middle * 2**power:.3g}") for power in np.linspace(-1, 1, 11)])
    every, lineages = np.append(shown, middle * _AROUND), np.arange(len(tree.homes) + 1)[:, None].clip(2)
    losses = np.log(every / (lineages * (lineages - 1 + every)))
    if method is HistoryMethod.EXACT:
        found = Estimates.exactly(graph.log_sum_over_histories(tree, losses))
    else:
        proposal, driving = _PROPOSALS[method], float(np.exp(np.log(shown).mean()))
        paths = paths_of(tree) if proposal >= Proposal.UNIFORM else None
        own = per_thread(lambda: histories.Sampler(tree, proposal, driving, losses, paths))
        work = (len(tree.homes) + tree.sites) * (tree.sites + 20) * (4 if paths else 1) + 10 * len(every)
        batch, most = int(np.clip(_WORK_IN_BATCH // work, 32, 8192)), int(max(_WORK // work, 1000))
        sampler = ImportanceSampler(
            lambda count, seed: own().sample(count, seed), batch, most, judged=slice(len(shown))
        )
        found = estimate(sampler, stopping, workers, [seed])
    logs = found.log_likelihood + (losses[2:] - np.log(every)).sum(axis=0)  # the coalescences
    kept = slice(len(shown))
    estimates = Estimates(logs[kept], found.std_error[kept], found.ess[kept], found.samples)
    return Curve(shown, estimates, _peak(every[len(shown) :], logs[len(shown) :]) if tree.sites else 0)


def _peak(thetas: Float64, logs: Float64) -> float:
    near = slice(start := int(np.clip(logs.argmax() - 2, 0, len(logs) - 5)), start + 5)
    fine = np.linspace(np.log(thetas[near][0]), np.log(thetas[near][-1]), 2001)
    return float(np.exp(fine[np.polynomial.Polynomial.fit(np.log(thetas[near]), logs[near], 4)(fine).argmax()]))
