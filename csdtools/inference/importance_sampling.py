"""Run an importance sampler until its estimates are good enough, and say how good they are."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from csdtools.base.choices import TRUSTED_ESS
from csdtools.base.threads import Workers
from csdtools.data.arrays import Bool, Float64


class Stopping(NamedTuple):
    """At whichever comes first. Only the `seconds` make a result depend on the machine and the threads."""

    ess: float
    samples: int | None = None  # by default the sampler chooses
    seconds: float | None = None


class Estimates(NamedTuple):
    log_likelihood: Float64
    std_error: Float64  # of the log
    ess: Float64  # the effective sample size (4.23)
    samples: int

    @classmethod
    def exactly(cls, logs: Float64) -> Estimates:
        return cls(logs, np.zeros_like(logs), np.full_like(logs, np.inf), 0)

    @property
    def trusted(self) -> Bool:
        """With a low ESS the estimate is usually too low, and its standard error too small."""
        return self.ess >= TRUSTED_ESS

    def times(self, other: Estimates, power: int = 1) -> Estimates:
        """With an independent estimate. The product is as little to be trusted as the worse of the two."""
        logs, errors = self.log_likelihood + power * other.log_likelihood, np.hypot(self.std_error, other.std_error)
        return Estimates(logs, errors, np.minimum(self.ess, other.ess), self.samples + other.samples)


def stacked(parts: Iterable[Estimates]) -> Estimates:
    *columns, samples = zip(*parts, strict=True)
    return Estimates(np.hstack(columns[0]), np.hstack(columns[1]), np.hstack(columns[2]), sum(samples))


class Batch(NamedTuple):
    """Of histories. Their weights have been divided by exp(`log_scale`)."""

    draws: int
    log_scale: Float64
    total: Float64
    squares: Float64

    @classmethod
    def of(cls, logs: Float64) -> Batch:
        """From [draw, estimate]."""
        weights = np.exp(logs - (top := logs.max(axis=0)))
        return cls(len(logs), top, weights.sum(axis=0), np.einsum("ij,ij->j", weights, weights))

    def joined(self, other: Batch) -> Batch:
        top = np.maximum(self.log_scale, other.log_scale)
        own, theirs = np.exp(self.log_scale - top), np.exp(other.log_scale - top)
        squares = own**2 * self.squares + theirs**2 * other.squares
        return Batch(self.draws + other.draws, top, own * self.total + theirs * other.total, squares)

    def estimates(self) -> Estimates:
        spread = np.maximum(self.squares / self.total**2 - 1 / self.draws, 0)
        errors = np.sqrt(spread * self.draws / (self.draws - 1)) if self.draws > 1 else spread + np.inf
        ess = self.total**2 / self.squares
        return Estimates(self.log_scale + np.log(self.total / self.draws), errors, ess, self.draws)


class ImportanceSampler(NamedTuple):
    draw: Callable[[int, int], Float64]  # from a number of draws and a seed, their log weights as [draw, estimate]
    draws_in_batch: int
    most_draws: int  # by default
    judged: slice = slice(None)  # the estimates that must reach the ESS


def estimate(sampler: ImportanceSampler, stopping: Stopping, workers: Workers, seed: Iterable[int]) -> Estimates:
    """Batches have seeds of their own and are added in order, so threads change nothing."""
    started, entropy = time.perf_counter(), list(seed)
    most = stopping.samples or sampler.most_draws

    def batch(first: int) -> Batch:
        own = int(np.random.SeedSequence([*entropy, first]).generate_state(1, np.uint64)[0])
        return Batch.of(sampler.draw(min(sampler.draws_in_batch, most - first), own))

    whole = None
    for part in workers.map(batch, range(0, most, sampler.draws_in_batch)):
        whole = whole.joined(part) if whole else part
        found = whole.estimates()
        is_late = stopping.seconds is not None and time.perf_counter() - started > stopping.seconds
        if is_late or found.ess[sampler.judged].min() >= stopping.ess:
            break
    return found
