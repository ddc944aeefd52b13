"""Phase every sample against all other haplotypes, again and again, and let the later passes vote."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import batched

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
from csdtools.methods.phase.rates import PhasingFit, PhasingRates

_NEIGHBOURS = 2  # This many PBWT neighbours are taken on each side of a haplotype.
_NEIGHBOURS_IN_DOUBT = 4, 16  # The fewest and the most that are taken at a doubtful link.
_SPARSE = 0.025  # Markers count as sparse above this many recombinations per heterozygote.
_ROUGH_CUTOFF = 1e-2  # Before the voting, the beam drops paths that are this much lighter than the best.
_FINE_CUTOFF = 1e-3
_PILOT_SAMPLES = 48  # A pass learns the rates from this many samples.
_MOST_PER_TASK = 32


class PhasingKernels:
    """One thread's kernels, with their working memory."""

    def __init__(self, cohort: Cohort, neighbours_in_doubt: int) -> None:
        self.mosaics = Mosaics(cohort, _NEIGHBOURS, neighbours_in_doubt)
        self.beam = beam.Beam(cohort, self.mosaics)
        self.tracer = tracing.Tracer(cohort, self.mosaics)


class Passes:
    def __init__(self, cohort: Cohort, active: Int64, random: np.random.Generator, workers: Workers) -> None:
        """Only the `active` samples have anything to be phased or filled."""
        self.cohort = cohort
        self._active = active
        self._random = random
        self._workers = workers
        heterozygotes = count_by_row(cohort.heterozygotes() & ~cohort.singletons)
        breaks = cohort.markers_in(cohort.breaks)
        self.fit = PhasingFit.start(cohort.centimorgans, breaks, float(heterozygotes[active].mean()))
        self._vote_starts = offsets(heterozygotes)
        self._votes = np.zeros((self._vote_starts[-1] + 1, 2), np.uint16)
        self._voting_passes = 0
        self._has_missing = count_by_row(cohort.missing) > 0
        self.orders: list[Orders] = []  # The last pass's PBWT from the left, and that from the right.
        # This must not refer to self, or each window's memory would wait for the collector of cycles.
        self._kernels = lru_cache(1)(lambda neighbours: per_thread(partial(PhasingKernels, cohort, neighbours)))

    def _neighbours_in_doubt(self) -> int:
        """More are needed among many haplotypes, and where markers are so sparse that the nearest say little."""
        sparseness = self.fit.recombinations / (self.fit.heterozygotes + 1) / _SPARSE
        return int(np.clip(len(self.cohort.members) ** (1 / 3) / 2 * max(sparseness, 1), *_NEIGHBOURS_IN_DOUBT))

    def guess(self, panel_unknown: UInt32, fixed: UInt32) -> None:
        cohort = self.cohort
        unknown = panel_unknown
        if len(panel_unknown) or self._has_missing.any():
            unknown = np.concatenate([np.repeat(cohort.missing, 2, axis=0), panel_unknown])
        free = cohort.heterozygotes() & ~fixed
        guess_phase(cohort.bits, free, unknown, self._random.permutation(cohort.members), cohort.common)

    def draw(self, voting: bool, learning: bool) -> None:
        """Run one pass. All samples see the others as they were before it, so threads cannot change the result."""
        cohort = self.cohort
        active = self._active
        rates = self.fit.rates(self._random)
        seeds = self._random.integers(2**63, size=cohort.samples).tolist()
        pilot = set(self._random.permutation(active)[: _PILOT_SAMPLES if learning else 0].tolist())
        drawn = np.empty((cohort.samples, 3, len(cohort.rare)), np.uint32)  # Two haplotypes, and the doubtful links.

        def phase(kernels: PhasingKernels, sample: int) -> tuple[float, float]:
            votes = self._votes[self._vote_starts[sample] :] if voting else None
            kernels.beam.phase(seeds[sample], drawn[sample], votes)
            if sample in pilot:
                return kernels.tracer.trace(drawn[sample])
            if self._has_missing[sample]:
                kernels.tracer.trace(drawn[sample])  # Tracing also fills the missing calls.
            return 0, 0

        events = list(self.each(active, rates, phase, _FINE_CUTOFF if voting else _ROUGH_CUTOFF))
        cohort.bits[2 * active] = drawn[active, 0]
        cohort.bits[2 * active + 1] = drawn[active, 1]
        cohort.doubtful[active] = drawn[active, 2]
        self._voting_passes += voting
        if learning:
            recombinations, mismatches = np.sum(events, axis=0)
            self.fit = self.fit.updated(rates, recombinations, mismatches, 2 * len(pilot))

    def count_votes(self, sample: int) -> tuple[Int32, Float32]:
        """Give a sample the phase of its votes. Return its heterozygotes, and the probability of each one's link."""
        cohort = self.cohort
        votes = self._votes[self._vote_starts[sample] : self._vote_starts[sample + 1]]
        voted_on = cohort.heterozygotes(sample) & ~cohort.singletons
        return follow_votes(
            cohort.haplotypes(sample), voted_on, cohort.known[sample], cohort.tied[sample], votes, self._voting_passes
        )

    def each[Result](
        self,
        samples: Int64,
        rates: PhasingRates,
        work: Callable[[PhasingKernels, int], Result],
        cutoff: float = _FINE_CUTOFF,
    ) -> Iterator[Result]:
        """Do some work on each sample, with its donors chosen by the present phase."""
        cohort = self.cohort
        members = self._random.permutation(cohort.members)
        sort = partial(Orders, cohort.bits, members, 2 * cohort.samples, cohort.common, rates.stretch_ends)
        self.orders.clear()  # The old orders are freed before the new ones take their memory.
        self.orders += self._workers.map(sort, (False, True))
        left, right = self.orders
        thread_kernels = self._kernels(self._neighbours_in_doubt())

        def run_task(task: tuple[int, ...]) -> list[Result]:
            kernels = thread_kernels()
            kernels.beam.use(rates, cutoff)
            kernels.tracer.use(rates)
            results = []
            for sample in task:
                kernels.mosaics.build(left, right, sample)
                results.append(work(kernels, sample))
            return results

        size = int(np.clip(len(samples) // (8 * self._workers.count), 1, _MOST_PER_TASK))
        for results in self._workers.map(run_task, batched(samples.tolist(), size, strict=False)):
            yield from results
