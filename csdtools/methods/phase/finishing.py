"""The last pass, with the phase settled at large: lone doubts, missing calls, and singletons.

No donor carries a singleton, so only time can tell: the mutation more likely lies on the longer branch. That is the
work of the pair kernel.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from csdtools._core.hmm import pair
from csdtools._core.pbwt.backgrounds import background_odds
from csdtools._core.pbwt.mosaics import SLOTS
from csdtools.base.threads import per_thread
from csdtools.data.arrays import Float32, Int32, Int64, UInt32
from csdtools.data.bits import bits_at, count_by_row, turn_at, word_middles
from csdtools.methods.phase.cohort import Cohort
from csdtools.methods.phase.passes import Passes, Tools
from csdtools.methods.phase.rates import PhasingRates
from csdtools.model.pair import PairChain, PairTimes
from csdtools.model.times import TimeGrid

GRID = TimeGrid.from_quantiles([0.2, 0.55, 0.9])
_DONOR_SHARE = 1 / 16
_RECOMBINATION = 1e-4, 8  # between words; the quadrature is accurate up to here
_SURE, _ALIKE = 0.99, 0.1  # a lone doubt has two links that are less than sure, and about equally so
_OF_VOTES, _OF_BACKGROUNDS = 0.55, 0.25  # the weights of two log odds that draw on the same donors


class Confidence(NamedTuple):
    """Of some of one sample's heterozygotes: the probability that the phase is right."""

    markers: Int32
    chances: Float32


class Finishing:
    def __init__(self, passes: Passes, rates: PhasingRates) -> None:
        self._passes, self._cohort, self._rates = passes, passes.cohort, rates
        chain = cache(lambda: _pair_chain(passes.cohort, rates))
        self._decoder = per_thread(lambda: pair.PairDecoder(chain(), [_DONOR_SHARE] * pair.DONORS))
        self._copied = per_thread(lambda: np.empty((2, len(passes.cohort.rare), SLOTS), np.float32))

    def finish(self, samples: Int64) -> dict[int, list[Confidence]]:
        """Change the cohort, and return the confidence in each sample's heterozygotes."""
        cohort = self._cohort
        links = {sample: Confidence(*self._passes.count_votes(sample)) for sample in samples.tolist()}

        def settle(tools: Tools, sample: int) -> tuple[UInt32, list[Confidence]]:
            haplotypes = cohort.bits[2 * sample : 2 * sample + 2].copy()
            found = [self._judge_lone_doubts(tools, sample, haplotypes, links.pop(sample))]
            unplaced = cohort.heterozygotes(sample) & cohort.single
            if unplaced.any() or cohort.missing[sample].any():
                found.append(self._fill(tools, sample, haplotypes, bool(unplaced.any())))
            if unplaced.any():
                found.append(self._place_singletons(tools, sample, haplotypes, unplaced))
            return haplotypes, found

        results = dict(zip(samples.tolist(), self._passes.each(samples, self._rates, settle), strict=True))
        for sample, (haplotypes, _) in results.items():
            cohort.bits[2 * sample : 2 * sample + 2] = haplotypes
        return {sample: found for sample, (_, found) in results.items()}

    def _judge_lone_doubts(self, tools: Tools, sample: int, haplotypes: UInt32, links: Confidence) -> Confidence:
        markers, chances = links.markers, links.chances.copy()
        before, after = chances[1:-1], chances[2:]
        lone = np.flatnonzero((np.maximum(before, after) < _SURE) & (np.abs(before - after) < _ALIKE)) + 1
        lone = lone[np.diff(lone, prepend=-1) > 1]
        lone = lone[~bits_at(self._cohort.known, np.array(sample), markers[lone].astype(np.int64))]
        if len(lone):
            by_votes = ((chances[lone] + chances[lone + 1]) / 2).clip(1 - _SURE)
            odds = _OF_VOTES * np.log(by_votes / (1 - by_votes))
            left, right = self._passes.orders
            odds += _OF_BACKGROUNDS * background_odds(tools.mosaics, left, right, markers[lone])
            _turn(haplotypes, markers[lone[odds < 0]])
            chances[lone] = chances[lone + 1] = 1 / (1 + np.exp(-np.abs(odds)))
        return Confidence(markers[chances < 1], chances[chances < 1])

    def _fill(self, tools: Tools, sample: int, haplotypes: UInt32, note_donors: bool) -> Confidence:
        gaps = self._cohort.markers_in(self._cohort.missing[sample])
        filled = np.empty((2, len(gaps)), np.float32)
        tools.tracer.trace(haplotypes, filled, self._copied() if note_donors else None)
        heterozygous = (filled[0] > 0.5) != (filled[1] > 0.5)
        orders = (filled * (1 - filled[::-1]))[:, heterozygous]
        return Confidence(gaps[heterozygous], orders.max(axis=0) / orders.sum(axis=0))

    def _place_singletons(self, tools: Tools, sample: int, haplotypes: UInt32, unplaced: UInt32) -> Confidence:
        cohort = self._cohort
        widths, donors, alleles = tools.mosaics.tables()
        slots = pair.likeliest_donors(self._copied(), widths)
        # The donors' own singletons may be on either of their haplotypes.
        seen = (cohort.rare | cohort.common) & ~(cohort.missing[sample] | cohort.single) | unplaced
        chosen = np.take_along_axis(donors, slots, axis=1), np.take_along_axis(alleles, slots, axis=1)
        _, as_given = self._decoder().decode(haplotypes, seen, unplaced, *chosen)
        markers = cohort.markers_in(unplaced)
        _turn(haplotypes, markers[as_given < 0.5])
        return Confidence(markers, np.maximum(as_given, 1 - as_given))


def _pair_chain(cohort: Cohort, rates: PhasingRates) -> PairChain:
    places = rates.places
    middles = word_middles(places)
    recombination = np.diff(middles, prepend=middles[0]).clip(*_RECOMBINATION)
    rounded = 2 ** (np.round(2 * np.log2(recombination)) / 2)  # so that few tables are needed
    singletons = count_by_row(cohort.heterozygotes() & cohort.single).mean() / 2
    mutation = singletons / len(places) + rates.mismatch / 4
    return PairChain.build(PairTimes(GRID, 2 / len(cohort.members)), rounded, mutation)


def _turn(haplotypes: UInt32, markers: Int32) -> None:
    turn_at(haplotypes, np.array(0), markers.astype(np.int64))
