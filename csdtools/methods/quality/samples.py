"""Judge each sample."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools.data.arrays import Float64, Int64
from csdtools.data.pedigree import Pedigree
from csdtools.data.quality import HIGH_MENDEL_RATE, LOW_SAMPLE_CALL_RATE, NOBODY, SampleQuality, SampleWarning
from csdtools.methods.quality.counting import CallCounts, share
from csdtools.methods.quality.duplicates import Fingerprints
from csdtools.methods.quality.sites import BEYOND_CHANCE
from csdtools.qc.sex import FEMALE, MALE
from csdtools.qc.study import Study

_FEWEST_SAMPLES = 10  # Fewer do not show what heterozygosity is usual.
_FEWEST_ERRORS = 5
_SD_PER_MAD = 1.4826


@dataclass
class SampleTotals:
    """The counts over the contigs by which samples are judged. Mendel errors are counted on all contigs."""

    calls: CallCounts
    everywhere: CallCounts
    fingerprints: Fingerprints
    sites: int = 0

    @classmethod
    def empty(cls, samples: int) -> Self:
        return cls(CallCounts.zeros(samples), CallCounts.zeros(samples), Fingerprints(samples))


def judge_samples(study: Study, totals: SampleTotals, pedigree: Pedigree | None) -> SampleQuality:
    names = study.target.samples
    sex = study.sex
    call_rates = share(totals.calls.called, totals.sites)
    heterozygosities = share(totals.calls.heterozygous, totals.calls.diploid)
    deviations = _deviations(heterozygosities, totals.calls.diploid)
    unknown = np.zeros(len(names), np.int8)
    stated = unknown if study.scope.sexes is None else study.scope.sexes
    called = sex.called if sex else unknown
    duplicate_of, concordances = totals.fingerprints.duplicates()
    errors = np.full(len(names), np.nan)
    if pedigree:
        errors[pedigree.children] = totals.everywhere.mendel_errors[pedigree.children]
    error_rates = share(errors, totals.everywhere.mendel_tests)
    warnings = {
        SampleWarning.LOW_CALL_RATE: call_rates < LOW_SAMPLE_CALL_RATE,
        SampleWarning.HIGH_HETEROZYGOSITY: deviations > BEYOND_CHANCE,
        SampleWarning.LOW_HETEROZYGOSITY: deviations < -BEYOND_CHANCE,
        SampleWarning.OTHER_SEX: stated * called == MALE * FEMALE,
        SampleWarning.DUPLICATE: duplicate_of != NOBODY,
        SampleWarning.MENDEL_ERRORS: (error_rates > HIGH_MENDEL_RATE) & (errors >= _FEWEST_ERRORS),
    }
    on_x = sex.heterozygosity if sex else np.full(len(names), np.nan)
    return SampleQuality(
        names,
        call_rates,
        heterozygosities,
        stated,
        called,
        on_x,
        duplicate_of,
        concordances,
        errors,
        error_rates,
        warnings,
    )


def _deviations(heterozygosities: Float64, calls: Int64) -> Float64:
    """Measure each sample's distance from the median, in standard deviations that outliers do not inflate."""
    known = heterozygosities[calls > 0]
    if len(known) < _FEWEST_SAMPLES:
        return np.zeros_like(heterozygosities)
    median = np.median(known)
    # Over a whole genome the spread is so small that a few percent, which ancestry explains, would stand out.
    spread = max(_SD_PER_MAD * np.median(np.abs(known - median)), 0.02 * median)
    sampling_variances = share(median + share(1, calls), calls)
    return np.asarray((heterozygosities - median) / np.sqrt(np.maximum(spread**2, sampling_variances)))
