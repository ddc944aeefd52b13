"""The probabilities of the HMM that decodes reads."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools.data.arrays import Float32, Float64, Int32, Int64
from csdtools.data.haplotypes import MISSING, Haplotypes
from csdtools.methods.impute.reads.layout import LOCI_PER_WORD, LocusLayout

# The intervals are cut at the 15% and 60% quantiles of the absorption time. Their times are multiples of its mean.
_PRIOR = np.array([0.15, 0.45, 0.4])
_TIMES = np.array([0.08, 0.5, 1.9])
_LEAST_RECOMBINATION = 1e-5  # Even where the map is flat, a donor that has fallen behind must be able to come back.
_MISCALLED = 0.0005  # The rates are fitted on the panel, but the target's common alleles have errors of their own.
CLASS_STARTS = np.array([1, 2, 3, *(4 * 1.6 ** np.arange(30)).round()], np.int64)  # Rows are classed by their carriers.


def class_of(carriers: Int32 | Int64) -> Int64:
    return np.searchsorted(CLASS_STARTS[1:], carriers, side="right")


@dataclass(frozen=True)
class CopyingRates:
    generations: float  # This is the mean absorption time.
    loss: Float64  # [class, interval] is the chance that a haplotype lacks an allele that its donor has.
    gain: Float64  # [class] is the chance that it has one that its donor lacks.

    @classmethod
    def guess(cls, size: int) -> Self:
        """These rates are roughly those of human panels, given one of `size` haplotypes."""
        loss = 0.3 * _TIMES / CLASS_STARTS[:, None] ** 0.8
        return cls(40.0, loss.clip(0.002, 0.6), 0.2 * CLASS_STARTS.clip(max=size) ** 0.2 / (size + 1))


@dataclass(frozen=True)
class ReadChain:
    """reads.pyx explains these tables. A gap lies before each locus, and after the last."""

    size: int
    prior: Float32  # [interval]
    leave: Float32  # [gap, interval]
    arrive: Float32
    keep: Float32  # [row, interval] is the chance of an allele if the donor has it.
    gain: Float32  # [row] is its chance if the donor lacks it.
    leave_word: Float32  # This is `leave` at the mean time, for a pass that takes a word at each step.

    @classmethod
    def build(cls, layout: LocusLayout, rates: CopyingRates) -> Self:
        panel = layout.panel
        leave = _recombination(layout.centimorgans, rates.generations * _TIMES)
        arrive = _PRIOR * leave / (leave @ _PRIOR)[:, None]
        word_cms = layout.centimorgans.reshape(-1, LOCI_PER_WORD).mean(axis=1)
        leave_word = _recombination(word_cms, np.array([rates.generations]))[:, 0]
        classes = class_of(panel.carrier_counts)
        loss = rates.loss[classes]
        common = ~panel.is_sparse  # The emissions of these rows are the same in every interval.
        loss[common] = (loss[common] @ _PRIOR + _MISCALLED * (1 - panel.frequencies[common]))[:, None]
        gain = rates.gain[classes] + _carried_by_uncalled(panel) + _MISCALLED * panel.frequencies * common
        tables = _PRIOR, leave, arrive, 1 - loss, gain.clip(max=0.5), leave_word
        return cls(int(panel.present.sum()), *(np.ascontiguousarray(table, np.float32) for table in tables))


def _recombination(centimorgans: Float64, generations: Float64) -> Float64:
    morgans = np.diff(centimorgans, prepend=-np.inf, append=np.inf) / 100
    return np.asarray(np.maximum(-np.expm1(-2 * morgans[:, None] * generations), _LEAST_RECOMBINATION))


def _carried_by_uncalled(panel: Haplotypes) -> Float64:
    """An uncalled donor is listed as lacking each rare allele. Give the chance that such a listing is wrong."""
    uncalled = np.zeros(len(panel.major))
    uncalled[panel.incomplete] = panel.frequencies[panel.row_alleles == MISSING]
    shares = uncalled[panel.row_sites] * (panel.is_sparse & (panel.row_alleles != MISSING))
    return np.asarray(shares * panel.frequencies / np.maximum((1 - shares) * (1 - panel.frequencies), 1e-6))
