"""Run an importance sampler until its estimates are good enough, and say how good they are."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from csdtools.base.choices import TRUSTED_ESS
from csdtools.base.threads import Workers
from csdtools.data.arrays import Bool, Float64


class Stopping(NamedTuple):
    """Sampling stops at the first limit. Only `seconds` makes a result depend on the machine and the threads."""

    ess: float
    samples: int | None = None  # By default the sampler chooses.
    seconds: float | None = None


class Estimates(NamedTuple):
    log_likelihood: Float64
    std_error: Float64  # This is the error of the log.
    ess: Float64  # This is the effective sample size (thesis, equation 4.23).
    samples: int

    @classmethod
    def exactly(cls, logs: Float64) -> Estimates:
        return cls(logs, np.zeros_like(logs), np.full_like(logs, np.inf), 0)

    @property
    def trusted(self) -> Bool:
        """With a low ESS the estimate is usually too low, and its standard error too small."""
        return self.ess >= TRUSTED_ESS

    def reshaped(self, shape: tuple[int, ...]) -> Estimates:
        logs, errors, ess = (column.reshape(shape) for column in self[:3])
        return Estimates(logs, errors, ess, self.samples)

    def times(self, other: Estimates, power: int = 1) -> Estimates:
        """The other estimate must be independent. The product is trusted no more than the worse of the two."""
        logs = self.log_likelihood + power * other.log_likelihood
        errors = np.hypot(self.std_error, other.std_error)
        return Estimates(logs, errors, np.minimum(self.ess, other.ess), self.samples + other.samples)


def stacked(parts: Iterable[Estimates]) -> Estimates:
    *columns, samples = zip(*parts, strict=True)
    return Estimates(np.hstack(columns[0]), np.hstack(columns[1]), np.hstack(columns[2]), sum(samples))


class _WeightSums(NamedTuple):
    """The sums of the weights of some histories, each of which has been divided by exp(`log_scale`)."""

    draws: int
    log_scale: Float64
    total: Float64
    squares: Float64

    @classmethod
    def of(cls, logs: Float64) -> _WeightSums:
        """`logs` are the log weights as [draw, estimate]."""
        top = logs.max(axis=0)
        weights = np.exp(logs - top)
        return cls(len(logs), top, weights.sum(axis=0), np.einsum("ij,ij->j", weights, weights))

    def joined(self, other: _WeightSums) -> _WeightSums:
        top = np.maximum(self.log_scale, other.log_scale)
        ours, theirs = (np.exp(part.log_scale - top) for part in (self, other))
        squares = ours**2 * self.squares + theirs**2 * other.squares
        return _WeightSums(self.draws + other.draws, top, ours * self.total + theirs * other.total, squares)

    def estimates(self) -> Estimates:
        spread = np.maximum(self.squares / self.total**2 - 1 / self.draws, 0)
        errors = np.sqrt(spread * self.draws / (self.draws - 1)) if self.draws > 1 else spread + np.inf
        ess = self.total**2 / self.squares
        return Estimates(self.log_scale + np.log(self.total / self.draws), errors, ess, self.draws)


class ImportanceSampler(NamedTuple):
    draw: Callable[[int, int], Float64]  # It takes a count and a seed, and gives log weights as [draw, estimate].
    draws_in_batch: int
    most_draws: int  # This is the limit if the user sets none.
    judged: slice = slice(None)  # These estimates must reach the ESS.


def estimate(sampler: ImportanceSampler, stopping: Stopping, workers: Workers, seed: list[int]) -> Estimates:
    """Batches have seeds of their own and are added in order, so threads change nothing."""
    started = time.perf_counter()
    most = stopping.samples or sampler.most_draws

    def batch(first: int) -> _WeightSums:
        batch_seed = int(np.random.SeedSequence([*seed, first]).generate_state(1, np.uint64)[0])
        return _WeightSums.of(sampler.draw(min(sampler.draws_in_batch, most - first), batch_seed))

    whole = None
    for part in workers.map(batch, range(0, most, sampler.draws_in_batch)):
        whole = whole.joined(part) if whole else part
        estimates = whole.estimates()
        is_late = stopping.seconds is not None and time.perf_counter() - started > stopping.seconds
        if is_late or estimates.ess[sampler.judged].min() >= stopping.ess:
            break
    return estimates
