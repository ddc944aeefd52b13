"""Phase every sample against all other haplotypes, again and again, and let the later passes vote."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from csdtools._core.hmm import beam, tracing
from csdtools._core.hmm.consensus import follow_votes
from csdtools._core.pbwt.first_guess import guess_phase
from csdtools._core.pbwt.mosaics import Mosaics
from csdtools._core.pbwt.orders import Orders
from csdtools.base.threads import Workers, per_thread
from csdtools.data.arrays import Float32, Int32, Int64, UInt32, offsets
from csdtools.data.bits import count_by_row
from csdtools.methods.phase.cohort import Cohort
from csdtools.methods.phase.rates import Fit, PhasingRates

_NEIGHBOURS, _NEIGHBOURS_IN_DOUBT = 2, (4, 16)  # on each side
_SPARSE = 0.025  # recombinations per heterozygote
_ROUGH, _FINE = 1e-2, 1e-3  # the weight at which a path is dropped, before and during the voting
_PILOT = 48  # samples from which a pass learns the rates
_BATCH = 32


class Tools(NamedTuple):
    """One thread's working memory."""

    mosaics: Mosaics
    beam: beam.Beam
    tracer: tracing.Tracer


def _make_tools(cohort: Cohort, in_doubt: int) -> Tools:
    mosaics = Mosaics(cohort, _NEIGHBOURS, in_doubt)
    return Tools(mosaics, beam.Beam(cohort, mosaics), tracing.Tracer(cohort, mosaics))


class Passes:
    def __init__(self, cohort: Cohort, active: Int64, random: np.random.Generator, workers: Workers) -> None:
        """Only the `active` samples have anything to be phased or filled."""
        self.cohort, self._active, self._random, self._workers = cohort, active, random, workers
        counts = count_by_row(cohort.heterozygotes() & ~cohort.single)
        self.fit = Fit.start(cohort.centimorgans, float(counts[active].mean()))
        self._vote_starts = offsets(counts)
        self._votes, self._voting_passes = np.zeros((self._vote_starts[-1] + 1, 2), np.uint16), 0
        self._has_missing = count_by_row(cohort.missing) > 0
        self.orders: list[Orders] = []  # from the left and from the right, in the last pass
        # It must not refer to self, or each window's memory would wait for the collector of cycles.
        self._tools = lru_cache(1)(lambda in_doubt: per_thread(partial(_make_tools, cohort, in_doubt)))

    def _neighbours_in_doubt(self) -> int:
        """More among many haplotypes, and where markers are so sparse that the nearest say little."""
        sparseness = self.fit.recombinations / (self.fit.heterozygotes + 1) / _SPARSE
        return int(np.clip(len(self.cohort.members) ** (1 / 3) / 2 * max(sparseness, 1), *_NEIGHBOURS_IN_DOUBT))

    def guess(self, panel_unknown: UInt32, fixed: UInt32) -> None:
        cohort = self.cohort
        incomplete = len(panel_unknown) or self._has_missing.any()
        unknown = np.concatenate([np.repeat(cohort.missing, 2 * bool(incomplete), axis=0), panel_unknown])
        free = cohort.heterozygotes() & ~fixed
        guess_phase(cohort.bits, free, unknown, self._random.permutation(cohort.members), cohort.common)

    def draw(self, voting: bool, learning: bool) -> None:
        """One pass. All samples see the others as they were before it, so threads cannot change the result."""
        cohort, rates = self.cohort, self.fit.rates(self._random)
        seeds = self._random.integers(2**63, size=cohort.samples).tolist()
        pilot = set(self._random.permutation(self._active)[: _PILOT * learning].tolist())
        drawn = np.empty((cohort.samples, 3, len(cohort.rare)), np.uint32)

        def phase(tools: Tools, sample: int) -> tuple[float, float]:
            tools.beam.phase(seeds[sample], drawn[sample], self._votes[self._vote_starts[sample] :] if voting else None)
            events = tools.tracer.trace(drawn[sample]) if sample in pilot or self._has_missing[sample] else (0, 0)
            return events if sample in pilot else (0, 0)

        recombinations, mismatches = np.sum(list(self.each(self._active, rates, phase, voting)), axis=0)
        active = self._active
        cohort.bits[2 * active], cohort.bits[2 * active + 1] = drawn[active, 0], drawn[active, 1]
        cohort.doubtful[active] = drawn[active, 2]
        self._voting_passes += voting
        if learning:
            self.fit = self.fit.updated(rates, recombinations, mismatches, 2 * len(pilot))

    def count_votes(self, sample: int) -> tuple[Int32, Float32]:
        """Give a sample the phase of its votes. Returns its heterozygotes, and the probability of each one's link."""
        cohort, votes = self.cohort, self._votes[slice(*self._vote_starts[sample : sample + 2])]
        haplotypes, heterozygotes = cohort.bits[2 * sample : 2 * sample + 2], cohort.heterozygotes(sample)
        known, tied = cohort.known[sample], cohort.tied[sample]
        return follow_votes(haplotypes, heterozygotes & ~cohort.single, known, tied, votes, self._voting_passes)

    def each[Result](
        self, samples: Int64, rates: PhasingRates, work: Callable[[Tools, int], Result], fine: bool = True
    ) -> Iterator[Result]:
        """Do some work on each sample, with its donors chosen by the present phase."""
        cohort, members = self.cohort, self._random.permutation(self.cohort.members)

        def sort(from_right: bool) -> Orders:
            return Orders(cohort.bits, members, 2 * cohort.samples, cohort.common, rates.stretch_ends, from_right)

        self.orders.clear()
        self.orders += self._workers.map(sort, (False, True))
        (left, right), own_tools = self.orders, self._tools(self._neighbours_in_doubt())

        def do_batch(start: int) -> list[Result]:
            tools, results = own_tools(), []
            tools.beam.use(rates, _FINE if fine else _ROUGH)
            tools.tracer.use(rates)
            for sample in samples[start : start + size].tolist():
                tools.mosaics.build(left, right, sample)
                results.append(work(tools, sample))
            return results

        size = int(np.clip(len(samples) // (8 * self._workers.count), 1, _BATCH))
        for results in self._workers.map(do_batch, range(0, len(samples), size)):
            yield from results
