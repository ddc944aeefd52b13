"""Phase a window in rounds, so that calls which would mislead are no evidence for the others.

Samples that were typed at different sites are phased chip by chip, each at its own sites, since a donor that is mostly
guesses does harm. Records that fail FILTER are left out too. A last round holds that phase, and adds all the rest.
With one chip, that round has only the failing records to add, and a single pass does it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csdtools.base.runtime import Advance
from csdtools.data.arrays import Bool, Int64, unpack_words
from csdtools.data.bits import as_mask, bits_at, copy_columns, count_by_row
from csdtools.methods.phase.calls import MarkerCalls, PhaseConfidence, by_haplotype, haplotypes_of
from csdtools.methods.phase.panel import PanelPiece
from csdtools.methods.phase.rates import PhasingFit
from csdtools.methods.phase.sets import PhaseSets
from csdtools.methods.phase.stages import StagedPhasing, held_phase

_LEAST_COVERED = 0.8  # The samples of another chip serve as donors if it has this share of the sites.
_MOST_GUESTS = 1000  # No more of them are taken, since they must be phased again for each chip that they serve.


class ChipRound(NamedTuple):
    samples: Int64  # These keep the phase that the round gives them.
    cohort: Int64  # These are phased together. They ascend, and include the samples.
    markers: Bool


def phase_in_rounds(
    phasing: StagedPhasing,
    calls: MarkerCalls,
    chips: list[Int64],
    panel: list[PanelPiece],
    sets: PhaseSets,
    advance: Advance,
) -> tuple[PhaseConfidence, PhasingFit | None]:
    """Phase and fill the calls in place. `chips` has the samples of each chip."""
    everywhere = np.ones(len(calls.counts), bool)
    if len(chips) == 1 and not calls.failing.all():
        confidence, fit = phasing.phase(calls, ~calls.failing, panel, sets, advance)
        if calls.failing.any():
            confidence = PhaseConfidence.join([confidence, phasing.add_failing(calls, panel, sets, fit)])
        return confidence, fit
    settled = np.zeros_like(calls.missing)
    confidences = []
    first_fit = None
    for samples, cohort, markers in _plan_rounds(calls, chips, bool(panel)):
        chip_calls = calls.of_samples(cohort)
        confidence, fit = phasing.phase(chip_calls, markers, panel, sets.of_samples(cohort), advance)
        advance = _ignore
        first_fit = first_fit or fit
        is_kept = np.isin(np.arange(calls.samples), samples)
        calls.carriers[:] &= ~as_mask(np.repeat(is_kept, 2))
        kept = np.sort(samples)
        copy_columns(
            chip_calls.carriers, haplotypes_of(np.searchsorted(cohort, kept)), calls.carriers, haplotypes_of(kept)
        )
        settled[markers] |= as_mask(is_kept)
        confidence = replace(confidence, samples=cohort[confidence.samples])
        confidences.append(confidence[is_kept[confidence.samples]])

    calls = replace(calls, missing=calls.missing & ~settled)
    heterozygotes = calls.heterozygotes(np.flatnonzero(everywhere))
    held = int(count_by_row(heterozygotes & by_haplotype(settled, heterozygotes.shape[1])).sum())
    unsettled = int(count_by_row(heterozygotes).sum()) - held
    if unsettled or (phasing.filling and calls.missing.any()):
        last = phasing.for_adding(unsettled, held)
        confidence, fit = last.phase(calls, everywhere, panel, held_phase(calls, settled, sets), advance)
        first_fit = first_fit or fit
        confidences.append(confidence[~bits_at(settled, confidence.markers, confidence.samples)])
    return PhaseConfidence.join(confidences), first_fit


def _ignore(amount: int) -> None:
    """Only the first round shows its progress."""


def _plan_rounds(calls: MarkerCalls, chips: list[Int64], has_panel: bool) -> list[ChipRound]:
    masks = (as_mask(np.isin(np.arange(calls.samples), samples)) for samples in chips)
    typed = np.array([as_mask((~calls.missing & mask).any(axis=1) & ~calls.failing) for mask in masks])
    # Chips that can serve each other have the same donors, and share a round.
    by_donors: dict[tuple[int, ...], list[int]] = {}
    for chip in np.flatnonzero(typed.any(axis=1)).tolist():
        covered = count_by_row(typed & typed[chip])
        by_donors.setdefault(tuple(np.flatnonzero(covered >= _LEAST_COVERED * covered[chip])), []).append(chip)
    rounds = []
    alone: list[int] = []
    for donors, members in by_donors.items():
        samples = np.concatenate([chips[chip] for chip in members])
        guests = np.setdiff1d(np.concatenate([chips[chip] for chip in donors]), samples)
        markers = unpack_words(np.bitwise_or.reduce(typed[members]), len(calls.counts)).astype(bool)
        if has_panel or len(samples) + len(guests) > 1:
            step = len(guests) // _MOST_GUESTS + 1
            rounds.append(ChipRound(samples, np.union1d(samples, guests[::step]), markers))
        else:
            alone += samples.tolist()
    # A sample with no donor at its own sites, such as one genome among arrays, keeps the phase that it got as a guest.
    for sample in alone:
        for number, (samples, cohort, markers) in enumerate(rounds):
            if sample in cohort:
                rounds[number] = ChipRound(np.union1d(samples, [sample]), cohort, markers)
                break
    return rounds
