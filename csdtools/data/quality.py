"""What csd-qc finds in a study. A share that has no denominator is NaN."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import NamedTuple, Self

import numpy as np

from csdtools.data.arrays import Bool, Float32, Float64, Int8, Int64
from csdtools.data.comparison import Comparison
from csdtools.data.sites import Sites

LOW_SAMPLE_CALL_RATE = 0.95
LOW_SITE_CALL_RATE = 0.9
LOW_REGIONAL_CALL_RATE = 0.5
FAR_FREQUENCIES = 0.2
HIGH_MENDEL_RATE = 0.02
NOBODY = -1
FREQUENCY_STEPS = 200


class SiteWarning(StrEnum):
    FAILS_FILTER = "fails_filter"
    IN_PARALOG = "in_paralog"
    LOW_CALL_RATE = "low_call_rate"
    EXCESS_HETEROZYGOTES = "excess_heterozygotes"
    FREQUENCY_DIFFERS = "frequency_differs_from_reference"
    MENDEL_ERRORS = "mendel_errors"


class SampleWarning(StrEnum):
    LOW_CALL_RATE = "low_call_rate"
    HIGH_HETEROZYGOSITY = "high_heterozygosity"
    LOW_HETEROZYGOSITY = "low_heterozygosity"
    OTHER_SEX = "calls_contradict_sex"
    DUPLICATE = "duplicate"
    MENDEL_ERRORS = "many_mendel_errors"


class Agreement(IntEnum):
    """How a site's frequency stands to the panel's."""

    AS_GIVEN = 0
    REPAIRED = 1
    DIFFERS = 2


class PanelComparison(NamedTuple):
    """Each array has a value for each site of the target."""

    outcomes: np.ndarray[tuple[int], np.dtypes.StringDType]  # These are empty if there is no panel.
    is_used: Bool  # The site is evidence for imputation.
    is_repaired: Bool
    frequencies: Float64  # This is the target's frequency of the panel's ALT, after any repair.
    panel_frequencies: Float64
    flip_probabilities: Float64  # Only A/T and C/G SNPs have one.


@dataclass(frozen=True)
class SiteQuality:
    """Some sites of one contig."""

    contig: str
    sites: Sites
    filters: list[bytes]
    call_rates: Float64
    heterozygosities: Float64
    frequencies: Float64  # This is the share of the called alleles that are not REF, as the file has them.
    mendel_errors: Int64 | None
    comparison: PanelComparison
    warnings: dict[SiteWarning, Bool]

    def __getitem__(self, chosen: Int64) -> Self:
        return type(self)(
            self.contig,
            self.sites[chosen],
            [self.filters[site] for site in chosen],
            self.call_rates[chosen],
            self.heterozygosities[chosen],
            self.frequencies[chosen],
            None if self.mendel_errors is None else self.mendel_errors[chosen],
            PanelComparison._make(column[chosen] for column in self.comparison),
            {warning: flags[chosen] for warning, flags in self.warnings.items()},
        )


@dataclass
class SiteDigest:
    """All that the page shows of the sites. Its size does not grow with their number."""

    total: int = 0
    used: int = 0
    repaired: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    used_outcomes: set[str] = field(default_factory=set)  # Sites with these outcomes are evidence.
    warnings: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[SiteQuality]] = field(default_factory=dict)  # These are by outcome or warning.
    # This counts the sites by [before or after repairs, Agreement, panel's frequency, target's frequency].
    frequency_grid: Int64 = field(
        default_factory=lambda: np.zeros((2, len(Agreement), FREQUENCY_STEPS + 1, FREQUENCY_STEPS + 1), np.int64)
    )


@dataclass(frozen=True)
class SampleQuality:
    """Each array has a value for each sample."""

    names: list[str]
    call_rates: Float64
    heterozygosities: Float64
    stated_sexes: Int8  # These have the codes of a PLINK .fam.
    called_sexes: Int8
    x_heterozygosities: Float64  # This share of the calls on X that have an ALT are heterozygous.
    duplicate_of: Int64  # This is an earlier sample, or NOBODY.
    concordances: Float64  # The sample agrees with that one at this share of the common sites.
    mendel_errors: Float64  # This and the next are NaN for a sample that has no parent in the study.
    mendel_rates: Float64
    warnings: dict[SampleWarning, Bool]


class RegionQuality(NamedTuple):
    contig: str
    first: int
    last: int
    sites: int
    typed_sites: int  # These have calls, and are evidence for imputation if there is a panel.
    panel_sites: int | None
    call_rate: float
    heterozygosity: float
    poorly_called_samples: int
    has_too_few: bool = False


@dataclass(frozen=True)
class SequenceQuality:
    """An array has only the first field."""

    data_kind: str  # This says whether the spacing and frequencies of the variants are those of sequence.
    theta: float = 0
    theta_in_file: float = 0  # This does not allow for the faults.
    faults: dict[str, float] = field(default_factory=dict)
    spectra: Float64 | None = None  # The rows count rare variants as they are, as fitted, and fitted without faults.
    comparisons: list[Comparison] = field(default_factory=list)  # These check the fit of a population's history.


@dataclass(frozen=True)
class StudyQuality:
    target: str
    reference: str | None
    sites: SiteDigest
    samples: SampleQuality
    regions: list[RegionQuality]
    has_x: bool
    sought_duplicates: bool  # There were enough common sites to tell samples apart.
    sequence: SequenceQuality | None = None

    @property
    def bases(self) -> int:
        return sum(region.last - region.first + 1 for region in self.regions if region.sites)


@dataclass(frozen=True)
class ImputationQuality:
    """Each array has a value for each variant that an imputation wrote."""

    frequency: Float32  # This is the frequency of ALT.
    r2: Float32
    typed: Bool
    er2: Float32  # This is the leave-one-out r² of a typed site, and is NaN where there is none.

    @classmethod
    def join(cls, parts: list[ImputationQuality]) -> ImputationQuality:
        return cls(
            np.concatenate([np.empty(0, np.float32), *(part.frequency for part in parts)]),
            np.concatenate([np.empty(0, np.float32), *(part.r2 for part in parts)]),
            np.concatenate([np.empty(0, bool), *(part.typed for part in parts)]),
            np.concatenate([np.empty(0, np.float32), *(part.er2 for part in parts)]),
        )


class FrequencyBin(NamedTuple):
    """The variants whose minor allele frequency is above `lowest`, and at most `highest`."""

    lowest: float
    highest: float
    imputed: int
    mean_r2: float
    usable: float  # This share of the imputed variants have an R2 of at least 0.3.
    good: float  # This share have at least 0.8.
    typed: int
    mean_er2: float
