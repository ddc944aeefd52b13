"""The page of csd-qc: one HTML file, with no script and no link to anything outside it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, compress, islice
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from csdtools import __version__
from csdtools.data import quality as limits
from csdtools.data.quality import FrequencyBin, SampleWarning, StudyQuality
from csdtools.io.report import plots
from csdtools.io.report.rows import REGION_COLUMNS, SAMPLE_COLUMNS, SITE_COLUMNS, region_rows, sample_rows, site_rows
from csdtools.io.report.verdict import counted, findings

_MOST_ROWS = 200


class Listing(NamedTuple):
    """The first rows of a list that may be long."""

    total: int
    rows: list[dict[str, object]]


def render_page(quality: StudyQuality, counts: Mapping[str, int], imputation: Sequence[FrequencyBin] | None) -> bytes:
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["counted"] = counted
    samples = quality.samples
    digest = quality.sites
    call_rates = samples.call_rates[np.isfinite(samples.call_rates)]
    page = environment.get_template("page.html").render(
        version=__version__,
        quality=quality,
        limits=limits,
        plots=plots,
        findings=findings(quality),
        counts={name: count for name, count in sorted(counts.items()) if count},
        imputation=imputation,
        call_rate=call_rates.mean() if len(call_rates) else np.nan,
        sexes=np.bincount(3 * samples.stated_sexes + samples.called_sexes, minlength=9).reshape(3, 3).tolist(),
        children=int(np.isfinite(samples.mendel_errors).sum()),
        mendel_errors=int(np.nansum(samples.mendel_errors)),
        site_lists={
            kind: _listing(SITE_COLUMNS, chain(*map(site_rows, parts)), digest.outcomes[kind] + digest.warnings[kind])
            for kind, parts in digest.examples.items()
        },
        sample_lists=_sample_lists(quality),
        sparse_regions=_listing(
            REGION_COLUMNS,
            region_rows(region for region in quality.regions if region.has_too_few),
            sum(region.has_too_few for region in quality.regions),
        ),
        patchy_regions=_listing(
            REGION_COLUMNS,
            region_rows(region for region in quality.regions if region.poorly_called_samples),
            sum(region.poorly_called_samples > 0 for region in quality.regions),
        ),
    )
    return page.encode(errors="replace")  # A name that is not UTF-8 must not spoil the page.


def _listing(columns: Sequence[str], rows: Iterable[Sequence[object]], total: int) -> Listing:
    return Listing(total, [dict(zip(columns, row, strict=True)) for row in islice(rows, _MOST_ROWS)])


def _sample_lists(quality: StudyQuality) -> dict[SampleWarning, Listing]:
    rows = list(sample_rows(quality.samples))
    return {
        warning: _listing(SAMPLE_COLUMNS, compress(rows, flags), int(flags.sum()))
        for warning, flags in quality.samples.warnings.items()
    }
