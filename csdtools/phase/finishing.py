"""The last pass, with the common phase settled: fill missing calls, and place singletons with the pair kernel.

No donor carries a singleton, so only time can tell: the mutation more likely lies on the longer branch.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from .._core.kernels import pair
from .._core.mosaics import SLOTS
from ..arrays import Float32, Int64, UInt32
from ..haplotypes import WORD
from ..model.pair import PairChain, PairTimes
from ..model.times import TimeGrid
from ..threads import per_thread
from .bits import count_by_row, flip_at
from .cohort import Cohort
from .passes import Passes, Tools
from .rates import Rates

GRID = TimeGrid.from_quantiles([0.1, 0.4, 0.8])
_DONOR_SHARE = 1 / 32
_RECOMBINATION = 1e-4, 8  # between words; the quadrature is accurate up to here
MUT, RARE, REC = 1, 0, 1


def finish(passes: Passes, samples: Int64, rates: Rates) -> Iterator[tuple[int, Int64, Float32]]:
    """Changes the cohort at the end. Lists each sample's new heterozygotes, with the probability of their phase."""
    cohort = passes.cohort
    singletons = count_by_row(cohort.heterozygotes(samples) & cohort.single)
    chain = cache(lambda: _pair_chain(cohort, rates, float(singletons.mean())))
    decoder = per_thread(lambda: pair.PairDecoder(chain(), [_DONOR_SHARE] * pair.DONORS))
    copied = per_thread(lambda: np.empty((2, len(cohort.rare), SLOTS), np.float32))

    def settle(tools: Tools, sample: int) -> tuple[UInt32, Int64, Float32]:
        haplotypes = cohort.bits[2 * sample : 2 * sample + 2].copy()
        gaps, unplaced = cohort.markers_in(cohort.missing[sample]), cohort.heterozygotes(sample) & cohort.single
        filled = np.empty((2, len(gaps)), np.float32)
        tools.tracer.trace(haplotypes, filled, copied() if unplaced.any() else None)
        orders = filled * (1 - filled[::-1])
        heterozygous = (filled[0] > 0.5) != (filled[1] > 0.5)
        markers, chances = gaps[heterozygous], orders.max(axis=0)[heterozygous] / orders.sum(axis=0)[heterozygous]
        if not unplaced.any():
            return haplotypes, markers, chances
        widths, donors, alleles = tools.mosaics.tables()
        slots = pair.likeliest_donors(copied(), widths)
        seen = ~(cohort.missing[sample] | cohort.single) & (cohort.rare | cohort.common) | unplaced
        if RARE:
            seen &= ~cohort.rare | haplotypes[0] | haplotypes[1]
        chosen = np.take_along_axis(donors, slots, axis=1), np.take_along_axis(alleles, slots, axis=1)
        _, as_given = decoder().decode(haplotypes, seen, unplaced, *chosen)
        places = cohort.markers_in(unplaced)
        for haplotype in range(2):
            flip_at(haplotypes, np.full(np.count_nonzero(as_given < 0.5), haplotype), places[as_given < 0.5])
        return haplotypes, np.append(markers, places), np.append(chances, np.maximum(as_given, 1 - as_given))

    results = list(passes.each(samples, rates, settle))
    for sample, (haplotypes, markers, chances) in zip(samples.tolist(), results, strict=True):
        cohort.bits[2 * sample : 2 * sample + 2] = haplotypes
        yield sample, markers, chances


def _pair_chain(cohort: Cohort, rates: Rates, singletons: float) -> PairChain:
    """`singletons` is the number per sample, which measures the rate of mutation on a branch of mean length."""
    markers = len(rates.places)
    middles = rates.places[np.minimum(np.arange(WORD // 2, markers + WORD // 2, WORD), markers - 1)]
    recombination = REC * np.diff(middles, prepend=middles[0]).clip(*_RECOMBINATION)
    rounded = 2 ** (np.round(2 * np.log2(recombination)) / 2)  # so that few tables are needed
    return PairChain.build(PairTimes(GRID, 2 / len(cohort.members)), rounded, MUT * singletons / (2 * markers))
