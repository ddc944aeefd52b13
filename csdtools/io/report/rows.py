"""The rows of the tables of sites, samples and regions. The page shows the same rows, so the two cannot disagree."""

from collections.abc import Iterable, Iterator, Mapping
from math import isnan

import numpy as np

from csdtools.data.arrays import Bool, Float64
from csdtools.data.quality import NOBODY, RegionQuality, SampleQuality, SiteQuality
from csdtools.io.vcf.reader import as_text

NOT_KNOWN = "NA"
SITE_COLUMNS = (
    *("#chrom", "pos", "id", "ref", "alt", "filter", "outcome", "warnings", "call_rate", "heterozygosity"),
    *("frequency", "repaired_frequency", "reference_frequency", "flip_probability", "mendel_errors"),
)
SAMPLE_COLUMNS = (
    *("sample", "warnings", "call_rate", "heterozygosity", "stated_sex", "called_sex", "x_heterozygosity"),
    *("duplicate_of", "concordance", "mendel_errors", "mendel_error_rate"),
)
REGION_COLUMNS = (
    *("#chrom", "start", "end", "warnings", "sites", "typed_sites", "reference_sites", "call_rate", "heterozygosity"),
    "poorly_called_samples",
)
_SEXES = NOT_KNOWN, "male", "female"

type TableRows = Iterator[tuple[object, ...]]


def site_rows(quality: SiteQuality) -> TableRows:
    count = len(quality.sites)
    comparison = quality.comparison
    return zip(
        [quality.contig] * count,
        quality.sites.positions.tolist(),
        *zip(*(as_text(label).split("\t") for label in quality.sites.labels), strict=True),
        [as_text(text) or "." for text in quality.filters],
        [outcome or NOT_KNOWN for outcome in comparison.outcomes.tolist()],
        _warnings(quality.warnings, count),
        *map(_numbers, [quality.call_rates, quality.heterozygosities, quality.frequencies, comparison.frequencies]),
        _numbers(comparison.panel_frequencies),
        _numbers(comparison.flip_probabilities.round(4)),
        [NOT_KNOWN] * count if quality.mendel_errors is None else quality.mendel_errors.tolist(),
        strict=True,
    )


def sample_rows(quality: SampleQuality) -> TableRows:
    return zip(
        quality.names,
        _warnings(quality.warnings, len(quality.names)),
        _numbers(quality.call_rates),
        _numbers(quality.heterozygosities),
        [_SEXES[sex] for sex in quality.stated_sexes],
        [_SEXES[sex] for sex in quality.called_sexes],
        _numbers(quality.x_heterozygosities),
        [NOT_KNOWN if sample == NOBODY else quality.names[sample] for sample in quality.duplicate_of.tolist()],
        _numbers(quality.concordances),
        _numbers(quality.mendel_errors, ".0f"),
        _numbers(quality.mendel_rates),
        strict=True,
    )


def region_rows(regions: Iterable[RegionQuality]) -> TableRows:
    for region in regions:
        yield (
            region.contig,
            max(region.first - 1, 0),  # This counts from zero, as in BED.
            region.last,
            "too_few_typed_sites" if region.has_too_few else ".",
            region.sites,
            region.typed_sites,
            NOT_KNOWN if region.panel_sites is None else region.panel_sites,
            *_numbers(np.array([region.call_rate, region.heterozygosity])),
            region.poorly_called_samples,
        )


def _numbers(values: Float64, layout: str = ".4g") -> list[str]:
    return [NOT_KNOWN if isnan(value) else format(value, layout) for value in values.tolist()]


def _warnings[Kind: str](warnings: Mapping[Kind, Bool], count: int) -> list[str]:
    cells = ["."] * count
    for row in np.flatnonzero(np.any(list(warnings.values()), axis=0)).tolist():
        cells[row] = ",".join(kind for kind, flags in warnings.items() if flags[row])
    return cells
