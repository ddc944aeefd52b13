"""Phase a window in rounds, so that calls which would mislead are no evidence for the others.

Samples that were typed at different sites are phased chip by chip, each at its own sites, since a donor that is mostly
guesses does harm. Records that fail FILTER are left out too. A last round holds that phase, and adds all the rest.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csdtools.base.runtime import Advance
from csdtools.data.arrays import Bool, Int64, unpack_words
from csdtools.data.bits import as_mask, bits_at, count_by_row
from csdtools.methods.phase.calls import MarkerCalls, PhaseConfidence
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
    if len(chips) == 1 and not calls.failing.any():
        return phasing.phase(calls, everywhere, panel, sets, advance)
    settled = np.zeros_like(calls.missing)
    confidences = []
    first_fit = None
    for samples, cohort, markers in _plan_rounds(calls, chips, bool(panel)):
        chip_calls = calls.of_samples(cohort)
        confidence, fit = phasing.phase(chip_calls, markers, panel, sets.of_samples(cohort), advance)
        advance = _ignore
        first_fit = first_fit or fit
        by_sample = chip_calls.alleles.reshape(len(cohort), 2, -1)
        calls.alleles.reshape(len(settled), 2, -1)[samples] = by_sample[np.searchsorted(cohort, samples)]
        settled[samples] = as_mask(markers)
        confidence = replace(confidence, samples=cohort[confidence.samples])
        confidences.append(confidence[np.isin(confidence.samples, samples)])

    calls = replace(calls, missing=calls.missing & ~settled)
    heterozygotes = (calls.alleles[::2] ^ calls.alleles[1::2]) & ~calls.missing
    unsettled = int(count_by_row(heterozygotes & ~settled).sum())
    if unsettled or (phasing.filling and calls.missing.any()):
        last = phasing.for_adding(unsettled, int(count_by_row(heterozygotes & settled).sum()))
        confidence, fit = last.phase(calls, everywhere, panel, held_phase(calls, settled, sets), advance)
        first_fit = first_fit or fit
        confidences.append(confidence[~bits_at(settled, confidence.samples, confidence.markers)])
    return PhaseConfidence.join(confidences), first_fit


def _ignore(amount: int) -> None:
    """Only the first round shows its progress."""


def _plan_rounds(calls: MarkerCalls, chips: list[Int64], has_panel: bool) -> list[ChipRound]:
    typed_bits = [~np.bitwise_and.reduce(calls.missing[samples]) & as_mask(~calls.failing) for samples in chips]
    typed = np.array(typed_bits)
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
