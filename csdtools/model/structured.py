"""The SMC with demes, whose states keep only the deme of absorption (thesis, sections 2.3.3 and 3.2.2).

Rates are those of the thesis's recursion 2.41: a lineage moves at v, and is absorbed at n/κ. The factor of a half in
its equation 2.84 is a slip.

Its appendix C.2 integrates by eigenvalues, whose terms cancel when two are close. Here the integrals are sums of
positive terms over the nodes of a quadrature, and are good to about six digits. The nodes crowd the ends of each panel
of time, since with fast rates the integrand changes quickly there.
"""

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.model.demes import DemeSetting
from csdtools.model.markov import evolve
from csdtools.model.mutation import Mutation
from csdtools.model.times import TimeGrid

_STEPS = 0.22 * np.arange(-11, 12)
_NODES = 1 / (1 + np.exp(-np.pi * np.sinh(_STEPS)))  # These tanh-sinh nodes lie symmetrically between 0 and 1.
_WEIGHTS = np.cosh(_STEPS) * _NODES * _NODES[::-1] / (np.cosh(_STEPS) @ (_NODES * _NODES[::-1]))
_PANEL_RATIO = 4.0
_RESCUE = 1e-10  # A lineage that could never be absorbed leaves its deme at this rate, far slower than mutation.


class StructuredMarkov:
    """States are [deme that has donors, interval]. Time is scaled by the `pace`, which is n in a lone deme."""

    def __init__(self, setting: DemeSetting, grid: TimeGrid) -> None:
        absorption = np.array(setting.counts) / setting.demes.sizes
        count = len(setting.demes)
        inhabited = np.flatnonzero(absorption)
        migration = setting.demes.migration.copy()
        stranded = np.asarray(~setting.demes.reaches[:, inhabited].any(axis=1))
        migration[stranded, inhabited[0]] = _RESCUE * max(migration.max(), 1)
        leaving = np.diag(absorption + migration.sum(axis=1)) - migration
        waits = np.linalg.solve(leaving, np.ones(count))
        self.demes = len(inhabited)
        self.pace = 1 / np.linalg.solve(leaving, stranded == stranded[setting.home])[setting.home]

        fastest = leaving.max() / self.pace
        end = grid.starts[-1] + 40 * waits.max() * self.pace
        powers = np.arange(np.ceil(np.log(4 / fastest) / np.log(_PANEL_RATIO)), np.log(end) / np.log(_PANEL_RATIO) + 1)
        extra = _PANEL_RATIO**powers
        edges = np.union1d(grid.starts, extra[(extra > grid.starts[-1]) | (extra < grid.starts[1:2].sum())])
        self._starts = edges[:-1]
        self._widths = np.diff(edges)
        self._times = self._starts[:, None] + np.outer(self._widths, _NODES)

        steps = np.eye(count + len(inhabited))  # A lineage is in one of the demes, or has been absorbed in one.
        steps[:count, :count] -= leaving / leaving.max()
        steps[inhabited, count + np.arange(len(inhabited))] = absorption[inhabited] / leaving.max()
        spans = evolve(steps, fastest * np.outer(self._widths, np.append(_NODES, 1)).ravel())
        moved, absorbed = np.split(spans.reshape(len(self._widths), -1, *steps.shape)[:, :, :count], [count], axis=-1)
        owners = np.searchsorted(grid.starts, self._starts, side="right") - 1
        in_interval = np.eye(len(grid.starts))[owners]
        absorbed = (absorbed[..., None] * in_interval[:, None, None, None]).reshape(*absorbed.shape[:3], -1)

        entering = [np.eye(count)[setting.home]]
        following = [np.zeros(absorbed.shape[2:])]
        for panel in range(len(owners) - 1):
            entering.append(entering[-1] @ moved[panel, -1])
            following.append(absorbed[-1 - panel, -1] + moved[-1 - panel, -1] @ following[-1])
        residence = np.einsum("pi,pnij->pnj", entering, moved[:, :-1])  # [panel, node, deme]
        later = np.array(following[::-1])[:, None]
        totals = absorbed + moved @ later
        fates = totals[:, -2::-1]  # [panel, node, deme, state]
        self._meetings = (fates * residence[..., None]).swapaxes(2, 3) @ fates

        density = residence[..., inhabited] * (
            absorption[inhabited] / self.pace * np.outer(self._widths, _WEIGHTS)[..., None]
        )
        self._density = (density[..., None] * in_interval[:, None, None]).reshape(self._times.size, -1)
        self.prior: Float64 = self._density.sum(axis=0)
        self._density[:: len(_NODES), self.prior == 0] = 1  # Any times will do for a state that is never entered.
        self._density /= self._density.sum(axis=0)

    def transitions(self, rates: Float64) -> tuple[Float64, Float64]:
        """Two lineages part at a recombination, so the jumps (thesis, equation 2.90) times the prior are symmetric."""
        rate = rates[:, None, None]
        weights = _WEIGHTS * np.exp(-rate * (self._times - self._times[:, :1]))
        in_panel = np.exp(-rate[..., 0] * self._starts) * -np.expm1(-rate[..., 0] * self._widths)
        weights *= (in_panel / weights.sum(axis=2))[..., None]
        joint = np.tensordot(weights, self._meetings, 2)
        stay = np.exp(-np.outer(rates, self._times)) @ self._density * (self.prior > 0)
        return stay, joint / np.where(self.prior, self.prior, np.inf)[:, None]

    def emissions(self, mutation: Mutation, rate: float) -> Float64:
        return np.tensordot(self._density.T, mutation.after(rate * self._times.ravel()), 1)
