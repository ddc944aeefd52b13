"""Fit the HMM's rates on panel haplotypes, each decoded from the panel without its own sample.

Their alleles are all known, so the fit is as good for one sample with hardly any reads as for a large study.
"""

from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from csdtools.base.threads import Workers, per_thread
from csdtools.data.arrays import Bool, Float32, Int64
from csdtools.data.haplotypes import MISSING
from csdtools.methods.impute.reads.chain import CLASS_STARTS, CopyingRates, ReadChain, class_of
from csdtools.methods.impute.reads.decoding import Donors, SampleDecoder
from csdtools.methods.impute.reads.layout import INTERVALS, LocusLayout
from csdtools.qc.likelihoods import IMPOSSIBLE

_HELD_OUT = 64
_HELD_OUT_FOR_TIME = 16
_ROUNDS = 2
_EM_STEPS = 5
_MOST_DOUBLINGS = 12
_PRIOR_CASES = 3  # A guessed rate counts as so many losses or gains.
_FAINT = 0.003  # A posterior on a row's carriers counts as none below this.
# Reads single out donors less well than known alleles do. These factors then give the best accuracy and calibration.
_TIME_FACTOR = 0.7
_LOSS_FACTOR = 1.25
_MOST_LOSS = 0.9
_CLASSES = len(CLASS_STARTS)


class _Cases(NamedTuple):
    """The rows that a haplotype carries, or that its donor may carry."""

    classes: Int64
    on_carriers: Float32  # [case, interval]
    is_carried: Bool
    others: Int64  # Each class has so many rows besides.


def fit_copying_rates(layout: LocusLayout, workers: Workers, seed: int) -> CopyingRates:
    present = np.flatnonzero(layout.panel.present)
    guess = CopyingRates.guess(len(present))
    if len(np.unique(present // 2)) < 2:
        return guess
    held_out = _HeldOut(layout, np.random.default_rng(seed).permutation(present)[:_HELD_OUT].tolist(), workers)
    rates = guess
    for _ in range(_ROUNDS):
        rates = replace(rates, generations=held_out.likeliest_time(rates))
        cases = held_out.cases(rates)
        for _ in range(_EM_STEPS):
            rates = _improved(rates, cases, guess)
    loss = np.minimum(_LOSS_FACTOR * rates.loss, _MOST_LOSS)
    return replace(rates, generations=_TIME_FACTOR * rates.generations, loss=loss)


class _HeldOut:
    def __init__(self, layout: LocusLayout, haplotypes: list[int], workers: Workers) -> None:
        self._layout = layout
        self._panel = layout.panel
        self._haplotypes = haplotypes
        self._workers = workers
        self._decoder = per_thread(lambda: SampleDecoder(layout))
        self._donors: dict[int, Donors] = {}
        self._classes = class_of(layout.panel.carrier_counts)
        self._class_sizes = np.bincount(self._classes, minlength=_CLASSES)

    def likeliest_time(self, rates: CopyingRates) -> float:
        """Double or halve the time for as long as that is likelier, and end at the top of a parabola."""

        @cache
        def score(doublings: int) -> float:
            chain = ReadChain.build(self._layout, replace(rates, generations=rates.generations * 2.0**doublings))
            return sum(self._workers.map(partial(self._log_likelihood, chain), self._haplotypes[:_HELD_OUT_FOR_TIME]))

        best = 0
        for step in 1, -1:
            while abs(best) < _MOST_DOUBLINGS and score(best + step) > score(best):
                best += step
        lower, top, upper = (score(best + step) for step in (-1, 0, 1))
        shift = (upper - lower) / (2 * (2 * top - lower - upper)) if top > max(lower, upper) else 0
        return float(rates.generations * 2.0 ** (best + shift))

    def cases(self, rates: CopyingRates) -> _Cases:
        chain = ReadChain.build(self._layout, rates)
        parts = self._workers.map(partial(self._cases_of, chain), self._haplotypes)
        classes, on_carriers, is_carried, others = zip(*parts, strict=True)
        cases = np.concatenate(classes), np.concatenate(on_carriers), np.concatenate(is_carried)
        return _Cases(*cases, np.sum(others, axis=0))

    def _started(self, chain: ReadChain, haplotype: int) -> SampleDecoder:
        """A haplotype keeps its first donors, so that likelihoods under other rates can be compared."""
        likelihoods = np.zeros((len(self._classes), 3), np.uint8)
        likelihoods[:, 2] = IMPOSSIBLE
        likelihoods[self._panel.carried_by(haplotype)] = IMPOSSIBLE, IMPOSSIBLE, 0
        likelihoods[self._uncalled(haplotype)] = 0
        may_donate = self._panel.present.copy()
        may_donate[[haplotype, haplotype ^ 1]] = False
        decoder = self._decoder()
        decoder.start(chain, likelihoods, True, haplotype, may_donate)
        if haplotype in self._donors:
            decoder.pair.load(*self._donors[haplotype])
        else:
            self._donors[haplotype] = decoder.choose_for_known_alleles()
        return decoder

    def _uncalled(self, haplotype: int) -> Bool:
        """Find the rows of the sites at which a haplotype has no call."""
        rows = self._panel.carried_by(haplotype)
        is_uncalled = np.zeros(len(self._panel.major), bool)
        is_uncalled[self._panel.row_sites[rows[self._panel.row_alleles[rows] == MISSING]]] = True
        return is_uncalled[self._panel.row_sites]

    def _log_likelihood(self, chain: ReadChain, haplotype: int) -> float:
        return float(self._started(chain, haplotype).pair.log_likelihood(0))

    def _cases_of(self, chain: ReadChain, haplotype: int) -> _Cases:
        on_carriers = np.zeros((len(self._classes), INTERVALS), np.float32)
        self._started(chain, haplotype).pair.update(0, True, False, on_carriers)
        is_carried = np.zeros(len(self._classes), bool)
        is_carried[self._panel.carried_by(haplotype)] = True
        carriers = self._panel.carrier_counts - is_carried
        carriers[self._panel.carried_by(haplotype ^ 1)] -= 1
        is_judged = (carriers > 0) & ~self._uncalled(haplotype)
        rows = np.flatnonzero(((sum(on_carriers.T) > _FAINT) | is_carried) & is_judged)
        others = self._class_sizes - np.bincount(self._classes[rows], minlength=_CLASSES)
        return _Cases(class_of(carriers[rows]), on_carriers[rows], is_carried[rows], others)


def _improved(rates: CopyingRates, cases: _Cases, guess: CopyingRates) -> CopyingRates:
    """Take one step of expectation-maximisation for the chances of loss and gain."""
    classes, on_carriers, is_carried, others = cases
    loss = rates.loss.T[:, classes]
    gain = rates.gain[classes]
    from_carrier = on_carriers.T * np.where(is_carried, 1 - loss, loss)
    from_other = np.maximum(1 - sum(on_carriers.T), 0) * np.where(is_carried, gain, 1 - gain)
    total = from_carrier.sum(axis=0) + from_other
    from_carrier /= total
    from_other /= total
    by_class = partial(np.bincount, classes, minlength=_CLASSES)
    lost = np.transpose([by_class(weights * ~is_carried) for weights in from_carrier])
    offered = np.transpose([by_class(weights) for weights in from_carrier])
    return replace(
        rates,
        loss=(lost + _PRIOR_CASES) / (offered + _PRIOR_CASES / guess.loss),
        gain=(by_class(from_other * is_carried) + _PRIOR_CASES)
        / (by_class(from_other) + others + _PRIOR_CASES / guess.gain),
    )
