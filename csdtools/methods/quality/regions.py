"""Cut a study into regions of one width, and find those that have too few typed sites."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from csdtools.data.quality import RegionQuality
from csdtools.data.sites import Genotypes
from csdtools.data.spans import Span
from csdtools.qc.study import Study

_WIDTHS = 100_000, 200_000, 500_000, 1_000_000
_MOST_NARROW_REGIONS = 500
_SITES_PER_REGION = 25  # With this many on average, hardly any region is sparse by chance.
_TOO_FEW = 3, 20  # A region needs a tenth of the usual number of typed sites, kept within these limits.


def extents(study: Study, contig: str) -> list[Span]:
    """List the spans that were asked for, each cut down to where the target or the panel has sites."""
    ends = study.target.contigs[contig].positions[[0, -1]].tolist()
    if chunks := study.panel and study.panel.chunks(contig):
        ends += [chunks[0].first, chunks[-1].last]
    spans = [span.within(Span(min(ends), max(ends))) for span in study.scope.spans(contig)]
    return [span for span in spans if span.first <= span.last]


def region_width(study: Study) -> int:
    """A short, dense study gets regions of under a megabase, so that its plots show some detail."""
    bases = 0
    sites = 0
    for name, contig in study.target.contigs.items():
        if study.panel and not study.panel.chunks(name):
            continue  # Nothing will be imputed here.
        for span in extents(study, name):
            bases += span.last - span.first + 1
            sites += int(np.count_nonzero((contig.positions >= span.first) & (contig.positions <= span.last)))
    least = max(bases / _MOST_NARROW_REGIONS, bases * _SITES_PER_REGION / max(sites, 1))
    return next((width for width in _WIDTHS if width >= least), _WIDTHS[-1])


def cut(extent: Span, width: int) -> list[Span]:
    """A region ends at a multiple of the width, or where the extent does."""
    inner_ends = range((max(extent.first, 1) + width - 1) // width * width, extent.last, width)
    return [Span(before + 1, last) for before, last in pairwise([extent.first - 1, *inner_ends, extent.last])]


def by_region(batches: Iterable[Genotypes], regions: list[Span]) -> Iterator[tuple[int, Genotypes]]:
    """Split the batches at the regions' ends, and give each part with the number of its region."""
    ends = np.array([region.last for region in regions])
    for batch in batches:
        for number in np.unique(np.searchsorted(ends, batch.sites.positions)).tolist():
            yield number, batch[batch.sites.between(*regions[number])]


def mark_sparse(regions: list[RegionQuality]) -> list[RegionQuality]:
    """A region needs fewer typed sites if it has less to impute, and none if the panel has no site there."""
    typed = np.array([region.typed_sites for region in regions])
    sizes = np.array(
        [region.last - region.first + 1 if region.panel_sites is None else region.panel_sites for region in regions]
    )
    if not typed.any():
        return [region._replace(has_too_few=bool(size)) for region, size in zip(regions, sizes, strict=True)]
    usual_need = np.clip(np.median(typed[typed > 0]) / 10, *_TOO_FEW)
    needs = np.floor(usual_need * np.minimum(sizes / np.median(sizes[typed > 0]), 1))
    return [region._replace(has_too_few=flag) for region, flag in zip(regions, (typed < needs).tolist(), strict=True)]
