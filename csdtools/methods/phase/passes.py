"""Phase every sample against all other haplotypes, again and again, and let the later passes vote."""

from collections.abc import Callable
from functools import partial
from queue import Empty, SimpleQueue
from typing import NamedTuple

import numpy as np

from csdtools._core.pbwt.first_guess import guess_phase
from csdtools._core.pbwt.orders import Orders
from csdtools._core.phasing import samples as kernel
from csdtools.base.threads import Workers
from csdtools.data.arrays import Int64, UInt8, UInt16, UInt32, offsets
from csdtools.methods.phase.calls import PhaseConfidence
from csdtools.methods.phase.cohort import Cohort, listed_alleles
from csdtools.methods.phase.rates import PhasingFit, PhasingRates
from csdtools.methods.phase.sets import PhaseSets
from csdtools.methods.phase.singletons import pair_decoders

_NEIGHBOURS = 2  # This many PBWT neighbours are taken on each side of a haplotype.
_NEIGHBOURS_IN_DOUBT = 10, 20  # The fewest and the most that are taken at a doubtful link.
_SPARSE = 0.025  # Markers count as sparse above this many recombinations per heterozygote.
_ROUGH_CUTOFF = 1e-2  # Before the voting, the beam drops paths that are this much lighter than the best.
_FINE_CUTOFF = 1e-3
_PILOT_SAMPLES = 128  # A pass learns the rates from this many samples.
_MOST_PER_TASK = 128


class Ledger(NamedTuple):
    """What the passes have learnt of each link. The links of all samples lie end to end."""

    starts: Int64  # [sample]
    states: UInt8
    votes: UInt16  # [link, over one link or two]


class Passes:
    def __init__(
        self,
        cohort: Cohort,
        active: Int64,
        random: np.random.Generator,
        workers: Workers,
        fit: PhasingFit | None = None,
    ) -> None:
        """Only the `active` samples have anything to be phased or filled."""
        self._cohort = cohort
        self._active = active
        self._random = random
        self._workers = workers
        heterozygotes = cohort.count_heterozygotes(cohort.is_heeded)
        self.fit = fit or PhasingFit.start(float(heterozygotes[active].mean()))
        starts = offsets(heterozygotes)
        self._ledger = Ledger(starts, np.zeros(starts[-1], np.uint8), np.zeros((starts[-1], 2), np.uint16))
        self._voting_passes = 0
        self._idle_kernels: SimpleQueue[kernel.SamplePhaser] = SimpleQueue()

    def _neighbours_in_doubt(self) -> int:
        """More are needed among many haplotypes, and where markers are so sparse that the nearest say little."""
        sparseness = self.fit.recombinations / (self.fit.heterozygotes + 1) / _SPARSE
        return int(np.clip(len(self._cohort.members) ** (1 / 3) * 0.8 * max(sparseness, 1), *_NEIGHBOURS_IN_DOUBT))

    def tie(self, sets: PhaseSets) -> None:
        """Keep the phase that the cohort has within these sets, as far as they do not interleave."""
        heeded = sets[self._cohort.is_heeded[sets.markers]]
        known, tied = heeded.chains()
        phaser = self._take_kernel()
        phaser.tie(heeded.samples[known], heeded.markers[known], tied[known].view(np.uint8))
        self._idle_kernels.put(phaser)

    def guess(self, panel_unknown: UInt32, free: UInt32) -> None:
        """Guess the phase of the scaffold's `free` heterozygotes, and all of its unknown alleles."""
        cohort = self._cohort
        unknown = panel_unknown
        if len(panel_unknown) or cohort.missing.any():
            unknown = np.concatenate([np.repeat(cohort.missing, 2, axis=0), panel_unknown])
        members = self._random.permutation(cohort.members)
        guess_phase(cohort.bits, cohort.heterozygotes() & free, unknown, members, cohort.loose, cohort.heeded)

    def draw(self, is_full: bool, is_voting: bool, is_learning: bool) -> None:
        """Run one pass. All samples see the others as they were before it, so threads cannot change the result."""
        cohort = self._cohort
        seeds = self._random.integers(2**63, size=cohort.samples, dtype=np.uint64)
        is_pilot = np.zeros(cohort.samples, np.uint8)
        is_pilot[self._random.permutation(self._active)[: _PILOT_SAMPLES if is_learning else 0]] = True
        events = self._rephase(
            lambda phaser, samples, *drawn: phaser.draw(samples, seeds, is_pilot, is_full, is_voting, *drawn),
            self.fit.rates(cohort, self._random),
            _FINE_CUTOFF if is_voting else _ROUGH_CUTOFF,
        )
        self._voting_passes += is_voting
        if is_learning:
            recombinations, expected, mismatches = np.concatenate(events).sum(axis=0)
            alleles = 2 * np.count_nonzero(is_pilot) * len(cohort.roles)
            self.fit = self.fit.updated(recombinations, expected, mismatches, int(alleles), int(np.ptp(cohort.contigs)))

    def finish(self) -> PhaseConfidence:
        """Follow the votes, and then settle isolated doubts, missing calls and loose markers."""
        if self._voting_passes:
            self._each(lambda phaser, samples: phaser.count_votes(samples, self._voting_passes))
        rates = self.fit.rates(self._cohort, self._random)
        finish = partial(kernel.SamplePhaser.finish, decoder=pair_decoders(self._cohort, rates))
        results = np.concatenate(self._rephase(finish, rates, _FINE_CUTOFF))
        filled = results[results["filled"] > 0]
        if len(filled):
            self._cohort.add_rare(*listed_alleles(filled["sample"], filled["marker"], filled["filled"]))
        doubts = results["doubt"]
        by_copying = ~self._cohort.is_singleton[results["marker"]]
        doubts[by_copying] = self.fit.calibrated(doubts[by_copying])
        return PhaseConfidence.from_doubts(results["sample"], results["marker"], doubts)

    def _rephase[Result](
        self, work: Callable[[kernel.SamplePhaser, Int64, UInt32, UInt8], Result], rates: PhasingRates, cutoff: float
    ) -> list[Result]:
        """Let some work change copies of the samples' alleles, with donors chosen by the present phase."""
        cohort = self._cohort
        members = self._random.permutation(cohort.members)
        sort = partial(Orders, cohort.bits, members, 2 * cohort.samples, cohort.heeded, rates.stretch_ends)
        left, right = self._workers.map(sort, (False, True))
        bits = cohort.bits[: 2 * cohort.samples].copy()
        rare_alleles = cohort.rare.alleles.copy()

        def run(phaser: kernel.SamplePhaser, samples: Int64) -> Result:
            phaser.use(rates, left, right, _NEIGHBOURS, self._neighbours_in_doubt(), cutoff)
            result = work(phaser, samples, bits, rare_alleles)
            phaser.release()
            return result

        results = self._each(run)
        cohort.bits[: len(bits)] = bits
        cohort.rare.alleles[:] = rare_alleles
        return results

    def _each[Result](self, work: Callable[[kernel.SamplePhaser, Int64], Result]) -> list[Result]:
        """Share the active samples among the threads."""

        def run_task(start: int) -> Result:
            phaser = self._take_kernel()
            result = work(phaser, self._active[start : start + size])
            self._idle_kernels.put(phaser)
            return result

        size = int(np.clip(len(self._active) // (8 * self._workers.count), 1, _MOST_PER_TASK))
        return list(self._workers.map(run_task, range(0, len(self._active), size)))

    def _take_kernel(self) -> kernel.SamplePhaser:
        try:
            return self._idle_kernels.get_nowait()
        except Empty:
            return kernel.SamplePhaser(self._cohort, self._ledger)
