"""The pace of coalescence, from the fitted pairs for old times and from the rare alleles for recent ones.

Few pairs meet as recently as a large sample's lineages do, so the model of pairs says little about those times. The
alleles that one of k haplotypes has alone measure how long it waits to join the others, which is 2 / k on the clock.
"""

from typing import NamedTuple, Self

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.inference.pairwise.hmm_tables import PairModel

_FAR = 1e4
_LARGE_SAMPLE = 128  # The pairs serve for all the times of a smaller sample.
_PAIRS_HOLD_FROM = 0.1  # In a large sample, they serve from this time on the clock.
_GUESS_WEIGHT = 20  # The guess that the size has not changed since then is worth this many alleles.
_LEAST_RISE = 1.05  # The wait grows at least this much when the sample is halved.


class CoalescentClock(NamedTuple):
    readings: Float64  # On this clock a pair coalesces at rate one.
    times: Float64  # These are the same moments in the model's unit.
    false_length: float  # A branch of this length has as many mutations as a haplotype has false singletons.

    @classmethod
    def fit(cls, model: PairModel, frequencies: Float64, size: int, mutations: float) -> Self:
        """A branch of length one expects so many `mutations`, over the sites that have these minor `frequencies`."""
        times = np.append(model.prior.grid.starts, _FAR)
        readings = np.append(0, np.cumsum(np.diff(times) * model.prior.rates))
        pairs = cls(readings, times, model.miscalls / model.theta)
        if size < _LARGE_SAMPLE:
            return pairs
        sizes = size / 2 ** np.arange(int(np.log2(size * _PAIRS_HOLD_FROM / 3)) + 1)
        seam = float(pairs.time_at(np.array(_PAIRS_HOLD_FROM)))
        waits = 2 / sizes * seam / _PAIRS_HOLD_FROM
        false_length = pairs.false_length
        if model.kept_shares is None:  # Otherwise the rare alleles were filtered out.
            counts = np.round(frequencies[frequencies > 0] * size).clip(1)
            alone = np.array([np.sum(counts * (1 - part / size) ** (counts - 1)) / size for part in sizes])
            seen = (alone + _GUESS_WEIGHT / sizes) / (mutations + _GUESS_WEIGHT / sizes / waits)
            # False singletons do not grow rarer as the sample grows, which sets a limit to them.
            false_length = float(np.clip(2 * seen[0] - seen[1], 0, min(false_length, seen[0] * 0.9)))
            rises = _LEAST_RISE ** np.arange(len(sizes), 0, -1)
            waits = np.minimum.accumulate(((seen - false_length) * rises)[::-1].clip(seam / _FAR, seam))[::-1] / rises
        is_older = readings > _PAIRS_HOLD_FROM
        return cls(
            np.concatenate([[0], 2 / sizes, [_PAIRS_HOLD_FROM], readings[is_older]]),
            np.concatenate([[0], waits, [seam], times[is_older]]),
            false_length,
        )

    def time_at(self, readings: Float64) -> Float64:
        return np.asarray(np.interp(readings, self.readings, self.times))
