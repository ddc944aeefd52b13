"""The last pass, which settles isolated doubtful heterozygotes, missing calls and singletons.

No donor carries a singleton, so only times can phase it: the mutation more likely lies on the longer branch. The
two-haplotype CSD gives those times.
"""

from functools import cache

import numpy as np

from csdtools._core.hmm import pair
from csdtools._core.pbwt.backgrounds import background_odds
from csdtools._core.pbwt.mosaics import SLOTS
from csdtools.base.threads import per_thread
from csdtools.data.arrays import Float32, Int32, Int64, UInt32
from csdtools.data.bits import bits_at, count_by_row, turn_at, word_middles
from csdtools.methods.phase.calls import PhaseConfidence
from csdtools.methods.phase.cohort import Cohort
from csdtools.methods.phase.passes import Passes, PhasingKernels
from csdtools.methods.phase.rates import PhasingRates
from csdtools.model.pair import PairChain, PairTimes
from csdtools.model.times import TimeGrid

GRID = TimeGrid.from_quantiles([0.2, 0.55, 0.9])
_DONOR_SHARE = 1 / 16
_RECOMBINATION_RANGE = 1e-4, 8  # The quadrature is accurate for these rates between words.
# A heterozygote is an isolated doubt if both its links are less than sure, and their probabilities are alike.
_SURE = 0.99
_ALIKE = 0.1
# The two log odds on such a heterozygote are discounted, since they draw on the same donors.
_VOTES_WEIGHT = 0.55
_BACKGROUNDS_WEIGHT = 0.25


class Finishing:
    def __init__(self, passes: Passes, rates: PhasingRates) -> None:
        self._passes = passes
        self._cohort = passes.cohort
        self._rates = rates
        chain = cache(lambda: _pair_chain(passes.cohort, rates))
        self._decoder = per_thread(lambda: pair.DiploidDecoder(chain(), [_DONOR_SHARE] * pair.DONORS))
        self._copied = per_thread(lambda: np.empty((2, len(passes.cohort.rare), SLOTS), np.float32))

    def finish(self, samples: Int64) -> PhaseConfidence:
        """Give these samples their final haplotypes in the cohort."""
        cohort = self._cohort
        links = {sample: self._passes.count_votes(sample) for sample in samples.tolist()}

        def settle(kernels: PhasingKernels, sample: int) -> tuple[UInt32, list[PhaseConfidence]]:
            haplotypes = cohort.haplotypes(sample).copy()
            confidence = [self._judge_isolated_doubts(kernels, sample, haplotypes, *links.pop(sample))]
            singletons = cohort.heterozygotes(sample) & cohort.singletons
            if singletons.any() or cohort.missing[sample].any():
                confidence.append(self._fill(kernels, sample, haplotypes, note_donors=bool(singletons.any())))
            if singletons.any():
                confidence.append(self._phase_singletons(kernels, sample, haplotypes, singletons))
            return haplotypes, confidence

        results = list(self._passes.each(samples, self._rates, settle))
        for sample, (haplotypes, _) in zip(samples.tolist(), results, strict=True):
            cohort.haplotypes(sample)[:] = haplotypes
        return PhaseConfidence.join([part for _, confidence in results for part in confidence])

    def _judge_isolated_doubts(
        self, kernels: PhasingKernels, sample: int, haplotypes: UInt32, markers: Int32, support: Float32
    ) -> PhaseConfidence:
        """`support` is the share of the votes for each heterozygote's link to the one before."""
        before = support[1:-1]
        after = support[2:]
        isolated = np.flatnonzero((np.maximum(before, after) < _SURE) & (np.abs(before - after) < _ALIKE)) + 1
        isolated = isolated[np.diff(isolated, prepend=-1) > 1]
        isolated = isolated[~bits_at(self._cohort.known, np.array(sample), markers[isolated].astype(np.int64))]
        if len(isolated):
            by_votes = ((support[isolated] + support[isolated + 1]) / 2).clip(1 - _SURE)
            log_odds = _VOTES_WEIGHT * np.log(by_votes / (1 - by_votes))
            left, right = self._passes.orders
            log_odds += _BACKGROUNDS_WEIGHT * background_odds(kernels.mosaics, left, right, markers[isolated])
            _exchange_alleles(haplotypes, markers[isolated[log_odds < 0]])
            support[isolated] = 1 / (1 + np.exp(-np.abs(log_odds)))
            support[isolated + 1] = support[isolated]
        return PhaseConfidence.of_sample(sample, markers, support)

    def _fill(self, kernels: PhasingKernels, sample: int, haplotypes: UInt32, note_donors: bool) -> PhaseConfidence:
        gaps = self._cohort.markers_in(self._cohort.missing[sample])
        filled = np.empty((2, len(gaps)), np.float32)
        kernels.tracer.trace(haplotypes, filled, self._copied() if note_donors else None)
        heterozygous = (filled[0] > 0.5) != (filled[1] > 0.5)
        orders = (filled * (1 - filled[::-1]))[:, heterozygous]
        return PhaseConfidence.of_sample(sample, gaps[heterozygous], orders.max(axis=0) / orders.sum(axis=0))

    def _phase_singletons(
        self, kernels: PhasingKernels, sample: int, haplotypes: UInt32, singletons: UInt32
    ) -> PhaseConfidence:
        cohort = self._cohort
        widths, donors, alleles = kernels.mosaics.tables()
        slots = pair.likeliest_donors(self._copied(), widths)
        donors = np.take_along_axis(donors, slots, axis=1)
        alleles = np.take_along_axis(alleles, slots, axis=1)
        # The donors' own singletons are hidden, since they may be on either of their haplotypes.
        seen = (cohort.rare | cohort.common) & ~(cohort.missing[sample] | cohort.singletons) | singletons
        _, as_given = self._decoder().decode(haplotypes, seen, singletons, donors, alleles)
        markers = cohort.markers_in(singletons)
        _exchange_alleles(haplotypes, markers[as_given < 0.5])
        return PhaseConfidence.of_sample(sample, markers, np.maximum(as_given, 1 - as_given))


def _pair_chain(cohort: Cohort, rates: PhasingRates) -> PairChain:
    middles = word_middles(rates.places)
    recombination = np.diff(middles, prepend=middles[0]).clip(*_RECOMBINATION_RANGE)
    rounded = 2 ** (np.round(2 * np.log2(recombination)) / 2)  # Each distinct rate needs a table of its own.
    singletons = count_by_row(cohort.heterozygotes() & cohort.singletons).mean() / 2
    mutation = singletons / len(rates.places) + rates.mismatch / 4
    return PairChain.build(PairTimes(GRID, 2 / len(cohort.members)), rounded, mutation)


def _exchange_alleles(haplotypes: UInt32, markers: Int32) -> None:
    turn_at(haplotypes, np.array(0), markers.astype(np.int64))
