"""The tracts of a mixture: its age, its proportions and each sample's own, and the errors of phase that cut tracts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from csdtools._core.hmm import tracts
from csdtools.base.threads import Workers
from csdtools.data.arrays import Bool, Float32, Float64
from csdtools.inference.peaks import peak_of
from csdtools.methods.ancestry.copying import Evidence
from csdtools.methods.ancestry.markers import BinPlaces

GENERATIONS = 1, 3000
CLEAR_GAIN = 10  # A log-likelihood must rise by this much to show something.
_EXCHANGE_RATES = 0.3, 1000
_EXCHANGE_GAIN = 1  # Per Morgan. Faults of the model gain a little in any cohort, and that adds up in a large one.
_CONCENTRATIONS = 0.5, 200
_LEAST_PROPORTION = 1e-4
_LEAST_LOG_RATIO = -25
_SHORTEST_BIN = 1e-6
_SAMPLES_PER_TASK = 16


class BinSpacing(NamedTuple):
    """The bins of some windows, in Morgans."""

    gaps: Float64  # Each bin lies this far from the one before, or infinitely far if they are not linked.
    lengths: Float64

    @classmethod
    def of(cls, runs: Sequence[BinPlaces], are_consecutive: bool = True) -> Self:
        parts = []
        for number, run in enumerate(runs):
            is_linked = are_consecutive and number and runs[number - 1].contig == run.contig
            start = runs[number - 1].morgans[-1] if is_linked else -np.inf
            parts.append(np.diff(run.morgans, prepend=start))
        gaps = np.concatenate(parts).clip(_SHORTEST_BIN)
        halves = np.where(np.isinf(gaps), _SHORTEST_BIN, gaps) / 2
        return cls(gaps, halves + np.append(halves[1:], _SHORTEST_BIN / 2))


@dataclass(frozen=True)
class Mixture:
    proportions: Float64
    generations: float = 10
    exchange_rate: float = 0  # There are this many errors of phase per Morgan.
    concentration: float = 4  # Each sample's proportions are a Dirichlet draw, whose parameters have this sum.

    @classmethod
    def even(cls, sources: int, concentration: float = 4) -> Self:
        return cls(np.full(sources, 1 / sources), concentration=concentration)


class Posterior(NamedTuple):
    probabilities: Float32  # [haplotype, bin, source] is zero where the haplotype does not exist.
    is_exchanged: Bool  # [sample, bin]
    shares: Float64  # [sample, source] is the expected share of its genetic length, or zero if it has none.


class TractChains:
    """The Markov chains of some samples' sources, given their evidence."""

    def __init__(self, evidence: Evidence, spacing: BinSpacing, workers: Workers, scale: float = 1) -> None:
        """The copying model is only near the truth, so its log-likelihoods may be given a `scale`."""
        self._spacing = spacing
        self._workers = workers
        self._exists = evidence.exists
        self.samples = len(evidence.exists) // 2
        logs = evidence.log_likelihoods * np.float32(scale)
        peaks = logs[..., 0].copy()
        for source in range(1, logs.shape[2]):  # This is much quicker than a maximum along so short an axis.
            np.maximum(peaks, logs[..., source], out=peaks)
        logs -= peaks[..., None]
        self._level = peaks.reshape(self.samples, -1).sum(axis=1, dtype=np.float64)
        self._likelihoods = np.exp(logs.clip(_LEAST_LOG_RATIO, out=logs), out=logs)
        self._is_linked = np.isfinite(spacing.gaps)
        self._breaks = np.where(self._is_linked, evidence.breaks, np.float32(1))
        gaps = np.where(self._is_linked, spacing.gaps, 0).astype(np.float32)
        # An error of phase breaks the copying of both haplotypes at once.
        is_diploid = evidence.exists[::2] & evidence.exists[1::2]
        self._exchangeable = gaps * is_diploid * self._breaks[::2] * self._breaks[1::2]
        self.morgans = (evidence.exists @ spacing.lengths).reshape(-1, 2).sum(axis=1)
        self._starts = (evidence.exists[:, ~self._is_linked]).reshape(self.samples, -1).sum(axis=1)

    def log_likelihoods(self, mixture: Mixture, proportions: Float64) -> Float64:
        """Give each sample's log-likelihood. The `proportions` are [sample, source], or one row for all."""
        return self._level + self._run(tracts.log_likelihood, mixture, proportions)

    def decode(self, mixture: Mixture, proportions: Float64) -> Posterior:
        marginals, is_exchanged = zip(*self._run(tracts.decode, mixture, proportions), strict=True)
        probabilities = np.concatenate(marginals)
        probabilities[~self._exists] = 0
        lengths = self._spacing.lengths.astype(np.float32) @ probabilities
        shares = (lengths[::2] + lengths[1::2]) / self.morgans[:, None].clip(_SHORTEST_BIN / 2)
        return Posterior(probabilities, np.array(is_exchanged) & self._exists[::2] & self._exists[1::2], shares)

    def _shrunk_shares(self, mixture: Mixture, posterior: Posterior, means: Float64) -> Float64:
        """Shrink each sample's shares toward `means`, the more so the fewer tracts it has."""
        draws = self._independent_tracts(mixture)[:, None]
        shares = posterior.shares
        return _floored(mixture.concentration * means + draws * shares)

    def fit_own_proportions(self, mixture: Mixture, means: Float64, rounds: int = 2) -> Float64:
        proportions = means
        for _ in range(rounds):
            proportions = self._shrunk_shares(mixture, self.decode(mixture, proportions), means)
        return proportions

    def fit(self, start: Mixture, rounds: int) -> Mixture:
        """Take turns at fitting the proportions and the two rates."""
        mixture = start
        proportions = start.proportions
        for _ in range(rounds):
            posterior = self.decode(mixture, proportions)
            mixture = self._with_proportions(mixture, posterior)
            proportions = self._shrunk_shares(mixture, posterior, mixture.proportions)
            mixture = self._with_rates(mixture, proportions)
        return mixture

    def with_generations(self, mixture: Mixture, proportions: Float64) -> Mixture:
        def changed(generations: float) -> Mixture:
            return replace(mixture, generations=generations)

        return changed(self._likeliest(changed, proportions, mixture.generations, GENERATIONS))

    def _with_rates(self, mixture: Mixture, proportions: Float64) -> Mixture:
        """Phase is taken to be right unless errors explain the tracts clearly better than an older mixture does."""
        plain = self.with_generations(replace(mixture, exchange_rate=0), proportions)
        start = mixture if mixture.exchange_rate else plain

        def changed(rate: float) -> Mixture:
            return replace(start, exchange_rate=rate)

        rate = self._likeliest(changed, proportions, start.exchange_rate or 1, _EXCHANGE_RATES)
        if rate < 2 * _EXCHANGE_RATES[0]:
            return plain
        with_errors = self.with_generations(changed(rate), proportions)
        gains = self.log_likelihoods(with_errors, proportions) - self.log_likelihoods(plain, proportions)
        return with_errors if gains.sum() > CLEAR_GAIN + _EXCHANGE_GAIN * self.morgans.sum() else plain

    def _likeliest(
        self, changed: Callable[[float], Mixture], proportions: Float64, start: float, limits: tuple[float, float]
    ) -> float:
        def heights(logs: Float64) -> Float64:
            return np.array([self.log_likelihoods(changed(rate), proportions).sum() for rate in np.exp(logs)])

        least, most = np.log(limits)
        return float(np.exp(np.clip(peak_of(heights, np.log(start), 0.6, least, most), least, most)))

    def _with_proportions(self, mixture: Mixture, posterior: Posterior) -> Mixture:
        """The samples' shares vary by chance, and whatever variance is left over is that of their own proportions."""
        is_called = self.morgans > 0
        if not is_called.any():
            return mixture
        shares = posterior.shares[is_called]
        draws = self._independent_tracts(mixture)[is_called]
        means = _floored(draws @ shares + 1 / shares.shape[1])
        if len(shares) < 4:
            return replace(mixture, proportions=means)
        by_chance = np.mean(1 / draws)
        spread = shares.var(axis=0, ddof=1).sum() / (1 - means @ means)
        inherited = max((spread - by_chance) / max(1 - by_chance, 0.01), 1e-9)
        return replace(mixture, proportions=means, concentration=float(np.clip(1 / inherited - 1, *_CONCENTRATIONS)))

    def _independent_tracts(self, mixture: Mixture) -> Float64:
        """A sample's shares vary as those of this many independent draws would."""
        starts = self._starts.clip(1)
        lengths = (mixture.generations * self.morgans / starts).clip(1e-3)
        return np.asarray(starts * lengths**2 / (2 * (lengths + np.expm1(-lengths))))

    def _run[Result](self, kernel: Callable[..., Result], mixture: Mixture, proportions: Float64) -> list[Result]:
        stay = np.exp(-mixture.generations * self._spacing.gaps).astype(np.float32)
        rows = np.broadcast_to(proportions, (self.samples, self._likelihoods.shape[2])).astype(np.float32, order="C")

        def run(first: int) -> list[Result]:
            odds = self._exchangeable[first : first + _SAMPLES_PER_TASK] * np.float32(mixture.exchange_rate)
            results = []
            for sample, exchanges in enumerate(odds / (1 + odds), first):
                pair = slice(2 * sample, 2 * sample + 2)
                results.append(kernel(self._likelihoods[pair], self._breaks[pair], stay, exchanges, rows[sample]))
            return results

        firsts = range(0, self.samples, _SAMPLES_PER_TASK)
        return [result for results in self._workers.map(run, firsts) for result in results]


def _floored(weights: Float64) -> Float64:
    shares = (weights / weights.sum(axis=-1, keepdims=True)).clip(_LEAST_PROPORTION)
    return np.asarray(shares / shares.sum(axis=-1, keepdims=True))
