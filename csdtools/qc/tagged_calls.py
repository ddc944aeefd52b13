"""Heed what the FORMAT fields beside GT say of a call: that nothing was observed, or how far its phase holds.

A depth or a quality of zero is often only a placeholder, as in calls from an array or from imputation. A caller that
had no reads writes 0/0 and nothing else. So zeros are believed unless calls with an ALT have their share of them too.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from csdtools.data.arrays import Bool, Int16, Int64
from csdtools.data.haplotypes import ABSENT, MISSING
from csdtools.data.sites import Genotypes, Mark

NEARLY_ALL = 0.95  # A filter that fails a greater share of the records, or of a sample's calls, is only a label.
_ZEROS = Mark.NO_DEPTH, Mark.NO_QUALITY
_STRAY_ALTS = 5  # Fewer calls with an ALT and a zero than this may be a caller's slips.


def in_tagged_order(batch: Genotypes) -> Genotypes:
    """Give heterozygotes the order that PSL, HP or PGT states."""
    if batch.marks is None:
        return batch
    pairs = batch.calls.reshape(*batch.unphased.shape, 2).copy()
    is_reversed = batch.marked(Mark.REVERSED)
    pairs[is_reversed] = pairs[is_reversed, ::-1]
    unphased = batch.unphased & ~batch.marked(Mark.IN_ORDER | Mark.REVERSED)
    return replace(batch, calls=pairs.reshape(batch.calls.shape), unphased=unphased, marks=None)


class TagSurvey:
    """How each sample uses the tags. It must see all of a source's batches before it can mend one."""

    def __init__(self, batches: Iterable[Genotypes], samples: int) -> None:
        self._calls = np.zeros((2, samples), np.int64)  # The rows count all calls, and those with an ALT.
        self._zeros = np.zeros((len(_ZEROS), 2, 2, samples), np.int64)  # [field, record is blank, row, sample]
        self._failed = np.zeros(samples, np.int64)
        self._in_sets = np.zeros(samples, np.int64)  # These two count phased heterozygotes.
        self._outside_sets = np.zeros(samples, np.int64)
        for batch in batches:
            self._add(batch)

    def _add(self, batch: Genotypes) -> None:
        highest = _highest_alleles(batch)
        kinds = np.array([highest >= 0, highest > 0])
        self._calls += kinds.sum(axis=1)
        self._failed += np.sum(batch.marked(Mark.FAILS_FILTER) & kinds[0], axis=0)
        for field, mark in enumerate(() if batch.marks is None else _ZEROS):
            is_zero = batch.marked(mark)
            is_blank = _blank_records(is_zero, highest)
            zeros = kinds & is_zero
            self._zeros[field, 0] += zeros[:, ~is_blank].sum(axis=1)
            self._zeros[field, 1] += zeros[:, is_blank].sum(axis=1)
        phased = batch.heterozygotes() & (~batch.unphased | batch.marked(Mark.IN_ORDER | Mark.REVERSED))
        in_sets = 0 if batch.phase_sets is None else np.sum(phased & (batch.phase_sets != 0), axis=0)
        self._in_sets += in_sets
        self._outside_sets += phased.sum(axis=0) - in_sets

    def mend(self, batch: Genotypes, counts: Counter[str]) -> Genotypes:
        batch = in_tagged_order(self._without_guesses(batch, counts))
        # VCF puts all phased calls without a set into one. Where most have a set, the rest are more likely strays.
        has_strays = (self._outside_sets > 0) & (self._outside_sets < self._in_sets)
        if not has_strays.any():
            return batch
        strays = batch.heterozygotes() & ~batch.unphased & has_strays
        if batch.phase_sets is not None:
            strays &= batch.phase_sets == 0
        counts["heterozygotes_outside_phase_sets_taken_as_unphased"] += int(strays.sum())
        return replace(batch, unphased=batch.unphased | strays)

    def _without_guesses(self, batch: Genotypes, counts: Counter[str]) -> Genotypes:
        if batch.marks is None:
            return batch
        filled = np.stack([batch.marked(Mark.FIRST_FILLED), batch.marked(Mark.SECOND_FILLED)], axis=2)
        unread = self._unread(batch) & ~filled.any(axis=2)
        filled = filled.reshape(batch.calls.shape) & (batch.calls >= 0)
        counts["alleles_filled_earlier_set_missing"] += int(filled.sum())
        counts["calls_without_reads_set_missing"] += int(unread.sum())
        is_label = self._failed > NEARLY_ALL * self._calls[0]
        failed = batch.marked(Mark.FAILS_FILTER) & ~is_label & (_highest_alleles(batch) >= 0)
        counts["calls_that_fail_filter_set_missing"] += int(failed.sum())
        guessed = filled | (np.repeat(unread | failed, 2, axis=1) & (batch.calls != ABSENT))
        return batch.mended(np.where(guessed, np.int16(MISSING), batch.calls)) if guessed.any() else batch

    def _unread(self, batch: Genotypes) -> Bool:
        """Find the [site, sample] that are written as REF for want of reads."""
        highest = _highest_alleles(batch)
        # A few real calls with an ALT have a quality of zero, so most must have it. None has a depth of zero.
        is_imputed = _are_placeholders(self._zeros[0, 0], self._calls)
        lacks_quality = 2 * self._zeros[1, 0, 1] > self._calls[1]
        unread = np.zeros(highest.shape, bool)
        for field, by_sample in enumerate([is_imputed, is_imputed | lacks_quality]):
            is_zero = batch.marked(_ZEROS[field])
            zeros = self._zeros[field, 1].sum(axis=1)
            calls = self._calls.sum(axis=1)
            by_record = _are_placeholders(zeros, calls) | (zeros[0] == calls[0])
            unread |= is_zero & ~np.where(_blank_records(is_zero, highest)[:, None], by_record, by_sample)
        return np.asarray(unread & (highest == 0))


def _highest_alleles(batch: Genotypes) -> Int16:
    first = batch.calls[:, ::2]
    second = batch.calls[:, 1::2]
    return np.maximum(first, second)


def _blank_records(is_zero: Bool, highest: Int16) -> Bool:
    """Find the records in which every call has a zero. They may come from another source than the rest."""
    return np.asarray((is_zero | (highest < 0)).all(axis=1))


def _are_placeholders(zeros: Int64, calls: Int64) -> Bool:
    """Each argument has a count of calls, and then a count of those with an ALT."""
    share_of_alts = calls[1] / np.maximum(calls[0], 1)
    if_placeholders = zeros[0] * share_of_alts
    strays = np.clip(calls[1], 1, _STRAY_ALTS)
    least = np.maximum(if_placeholders / 2, strays)
    return np.asarray(zeros[1] >= least)
