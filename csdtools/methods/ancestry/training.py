"""Learn how each deme copies from the panel, by painting the panel's own haplotypes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from csdtools.base.threads import Workers
from csdtools.data.arrays import Bool, Float32, Float64, Int64, offsets
from csdtools.methods.ancestry.copying import (
    CopyingCounts,
    CopyingModel,
    Evidence,
    Queries,
    WindowPainter,
    WindowPanel,
    as_shares,
)
from csdtools.methods.ancestry.tracts import BinSpacing, TractChains

_BYTES_OF_DONORS = 2**25
_HELD_OUT = 64  # About this many haplotypes of the panel are used, and at least a few of each deme.
_LEAST_HELD_OUT = 6
_EM_STEPS = 3, 20
_FIRST_RATES = 1800 * 3.5 ** np.arange(-2, 2)  # These are for one sample, and fall with the root of the panel's size.
_FIRST_REDRAW_CHANCES = np.array([1e-3, 1e-3, 3e-3, 3e-2])
# Before any are counted, there is one switch to each class of the own deme, and these to each class of another. A
# lineage needs time to reach another deme, so the recent classes have the fewest.
_PRIOR_FOREIGN_SWITCHES = np.array([1e-4, 1e-2, 0.1, 1])


class Trial:
    """Some haplotypes over the windows that are used for fitting, ready to be painted again and again."""

    def __init__(
        self, panels: Sequence[WindowPanel], queries: Callable[[WindowPanel], Queries], workers: Workers
    ) -> None:
        room = _BYTES_OF_DONORS // len(panels)
        self._painters = [WindowPainter(panel, queries(panel), workers, room) for panel in panels]
        self._bin_starts = offsets([len(painter.layout.bin_starts) for painter in self._painters])
        self.spacing = spacing_of(panels)
        self._workers = workers

    def evidence(self, model: CopyingModel) -> Evidence:
        return Evidence.join(painter.evidence(model) for painter in self._painters)

    def chains(self, evidence: Evidence, scale: float = 1) -> TractChains:
        return TractChains(evidence, self.spacing, self._workers, scale)

    def counts(self, model: CopyingModel, posterior: Float32) -> CopyingCounts:
        parts = np.split(posterior, self._bin_starts[1:-1], axis=1)
        return CopyingCounts.total(
            painter.counts(model, part) for painter, part in zip(self._painters, parts, strict=True)
        )


def spacing_of(panels: Sequence[WindowPanel]) -> BinSpacing:
    return BinSpacing.of([run for panel in panels for run in panel.window.layout.bins], are_consecutive=False)


def can_copy_own_deme(panel: WindowPanel) -> Bool:
    """A deme needs a second sample, since a haplotype never copies from its own."""
    return np.array([len(np.unique(members // 2)) > 1 for members in panel.members])


def fit_to_panel(panels: Sequence[WindowPanel], random: np.random.Generator, workers: Workers) -> CopyingModel:
    """Let haplotypes of each deme copy from the other samples, and fit the model to them by EM."""
    num_demes = len(panels[0].members)
    count = max(_HELD_OUT // num_demes, _LEAST_HELD_OUT)
    chosen = [random.permutation(members)[:count] for members in panels[0].members]
    haplotypes: Int64 = np.concatenate(chosen).astype(np.int64)
    trial = Trial(panels, lambda panel: panel.held_out(haplotypes), workers)
    sources = np.eye(num_demes, dtype=np.float32).repeat(list(map(len, chosen)), axis=0)
    posterior = np.broadcast_to(sources[:, None], (len(sources), len(trial.spacing.gaps), num_demes))
    prior = _prior_switches(num_demes)
    rates = _FIRST_RATES / np.sqrt(panels[0].sizes.sum() / 2)
    model = CopyingModel(as_shares(prior), rates, _FIRST_REDRAW_CHANCES)
    for step in range(1, _EM_STEPS[1] + 1):
        earlier = model
        model = model.refitted(trial.counts(model, posterior), prior)
        if step >= _EM_STEPS[0] and model.is_near(earlier):
            break
    shares = model.shares.copy()
    for deme in np.flatnonzero(~can_copy_own_deme(panels[0])).tolist():
        shares[deme, deme] = model.shares[deme].sum(axis=0)  # One sample is taken to serve as often as all the others.
    return replace(model, shares=as_shares(shares))


def _prior_switches(num_demes: int) -> Float64:
    return np.where(np.eye(num_demes, dtype=bool)[..., None], 1, _PRIOR_FOREIGN_SWITCHES / max(num_demes - 2, 1))
