"""Adapt the model to targets that differ from the panel: by miscalls, by drift, or by a source that it lacks."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.methods.ancestry.calibration import Mosaics
from csdtools.methods.ancestry.copying import CopyingModel, Evidence, as_shares
from csdtools.methods.ancestry.tracts import CLEAR_GAIN, Mixture, Posterior
from csdtools.methods.ancestry.training import Trial

_RATE_STEPS = 4
_LEAST_RATE_GAIN = 5  # Per Morgan. The junctions of tracts alone give a little.
_SEARCHES = 3
_SEARCH_STEPS = 5
_FIRST_CLASSES = np.array([1e-4, 1e-2, 0.3, 1])  # A source with no panel has few recent relatives in it.
_PRIOR_SWITCHES = 5
_FIRST_PROPORTION = 0.1
_LEAST_PROPORTION = 0.01


@dataclass(frozen=True)
class TargetFit:
    """A model, and what it makes of the targets of a trial."""

    trial: Trial
    model: CopyingModel
    evidence: Evidence
    mixture: Mixture
    log_likelihood: float
    posterior: Posterior
    morgans: float

    @classmethod
    def of(cls, trial: Trial, model: CopyingModel, start: Mixture, evidence: Evidence | None = None) -> Self:
        evidence = evidence or trial.evidence(model)
        chains = trial.chains(evidence)
        mixture = chains.fit(start, rounds=1)
        proportions = chains.fit_own_proportions(mixture, mixture.proportions, rounds=1)
        height = float(chains.log_likelihoods(mixture, mixture.proportions).sum())
        posterior = chains.decode(mixture, proportions)
        return cls(trial, model, evidence, mixture, height, posterior, float(chains.morgans.sum()))

    def keeping(self, sources: list[int]) -> Self:
        """Refit the mixture with only these of the sources."""
        model = replace(self.model, shares=self.model.shares[sources])
        proportions = self.mixture.proportions[sources]
        start = replace(self.mixture, proportions=proportions / proportions.sum())
        return self.of(self.trial, model, start, self.evidence.of_sources(sources))


def with_target_rates(fit: TargetFit) -> TargetFit:
    """Refit the rates that all sources share, for as long as that clearly helps."""
    for _ in range(_RATE_STEPS):
        model = fit.model.with_rates(fit.trial.counts(fit.model, fit.posterior.probabilities))
        if model.is_near(fit.model):
            break
        refit = TargetFit.of(fit.trial, model, fit.mixture)
        if refit.log_likelihood - fit.log_likelihood < max(CLEAR_GAIN, _LEAST_RATE_GAIN * fit.morgans):
            break
        fit = refit
    return fit


class SourceSearch(NamedTuple):
    fit: TargetFit  # If there is a source with no panel, it comes after the demes.
    stand_ins: list[int]  # These demes are only relatives of the sources that they stand for.
    nearest_deme: int | None = None  # The source with no panel is most like this deme.


def search_for_sources(fit: TargetFit, mosaics: Mosaics, sizes: Float64) -> SourceSearch:
    """Try a source that has no panel, given the sizes of the demes.

    If it merely takes the place of a deme, and is nearer to that deme than the others are, the deme stands in for it.
    """
    demes = list(range(len(sizes)))
    stand_ins: list[int] = []
    for _ in range(_SEARCHES):
        wider, gain = _with_extra_source(fit, sizes)
        if not gain or gain / fit.morgans < 2 * _gain_in_mosaics(wider, mosaics):
            break
        heights = np.einsum(
            "hb,hbs->s", wider.posterior.probabilities[..., -1], wider.evidence.log_likelihoods, dtype=float
        )
        second, nearest = np.argsort(heights[:-1])[-2:].tolist()
        replaced = wider.keeping([len(demes) if deme == nearest else deme for deme in demes])
        is_near = heights[-1] - heights[nearest] < heights[nearest] - heights[second]
        if not is_near or wider.log_likelihood - replaced.log_likelihood > max(CLEAR_GAIN, gain / 4):
            return SourceSearch(wider, stand_ins, nearest)
        fit = replaced
        stand_ins = sorted({*stand_ins, nearest})
    return SourceSearch(fit, stand_ins)


def _with_extra_source(fit: TargetFit, sizes: Float64) -> tuple[TargetFit, float]:
    """Return the wider fit and the log-likelihood that it gains, which is zero unless it is clear."""
    demes = list(range(len(sizes)))
    first = as_shares(np.outer(np.sqrt(sizes), _FIRST_CLASSES)[None])
    model = replace(fit.model, shares=np.concatenate([fit.model.shares, first]))
    proportions = np.append((1 - _FIRST_PROPORTION) * fit.mixture.proportions, _FIRST_PROPORTION)
    wider = TargetFit.of(fit.trial, model, replace(fit.mixture, proportions=proportions))
    gain = 0.0
    for step in range(_SEARCH_STEPS):
        # Until the source seems real, only its own tracts are counted, which is quick.
        counted = wider.posterior.probabilities * np.float32(np.append(np.full(len(demes), gain > 0), True))
        counts = fit.trial.counts(wider.model, counted)
        shares = np.concatenate([fit.model.shares, as_shares(counts.entries[-1:] + _PRIOR_SWITCHES * first)])
        model = wider.model.with_rates(counts) if gain else wider.model
        wider = TargetFit.of(fit.trial, replace(model, shares=shares), wider.mixture)
        gain = wider.log_likelihood - max(wider.keeping(demes).log_likelihood, fit.log_likelihood)
        if gain < CLEAR_GAIN * min(step + 0.2, 2) or wider.mixture.proportions[-1] < _LEAST_PROPORTION:
            return wider, 0
    return wider, gain


def _gain_in_mosaics(wider: TargetFit, mosaics: Mosaics) -> float:
    """An extra source also mends faults of the model and of the map. This is what it gains by that, per Morgan."""
    fit = TargetFit.of(mosaics.trial, wider.model, wider.mixture)
    fit = fit.keeping(list(range(len(wider.model.shares))))
    return (fit.log_likelihood - fit.keeping(list(range(len(wider.model.shares) - 1))).log_likelihood) / fit.morgans
