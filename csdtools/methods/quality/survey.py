"""Pass once over a study, a region at a time, and gather its quality by site, sample and region."""

from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.data.pedigree import Pedigree
from csdtools.data.quality import LOW_REGIONAL_CALL_RATE, RegionQuality, SiteDigest, SiteQuality, StudyQuality
from csdtools.data.sites import Genotypes
from csdtools.data.spans import Span
from csdtools.methods.quality.comparing import ContigComparer, without_panel
from csdtools.methods.quality.counting import CallCounts, CountedSites, count_calls, share
from csdtools.methods.quality.regions import by_region, cut, extents, mark_sparse, region_width
from csdtools.methods.quality.samples import SampleTotals, judge_samples
from csdtools.methods.quality.sites import add_to_digest, judge_sites
from csdtools.qc.study import Study

_FEWEST_SITES = 10  # A sample's call rate in a region means little with fewer.


def survey_study(
    study: Study,
    runtime: Runtime,
    pedigree: Pedigree | None = None,
    take_sites: Callable[[SiteQuality], None] = lambda quality: None,
) -> StudyQuality:
    """The sites are too many to keep, so they go to `take_sites` in order, and the result has only their digest."""
    target = study.target
    survey = _Survey(study, runtime, pedigree, take_sites)
    width = region_width(study)
    advance = runtime.stage("checking sites and samples", len(target.contigs))
    regions: list[RegionQuality] = []
    for contig in target.contigs:
        for extent in extents(study, contig):
            regions += survey.judge_regions(contig, cut(extent, width))
        advance(1)
    runtime.stage("looking for duplicate samples")
    return StudyQuality(
        target.name,
        study.panel.panel.name if study.panel else None,
        survey.digest,
        judge_samples(study, survey.totals, pedigree),
        mark_sparse(regions),
        study.sex is not None,
        survey.totals.fingerprints.are_telling,
    )


class _Survey:
    def __init__(
        self, study: Study, runtime: Runtime, pedigree: Pedigree | None, take_sites: Callable[[SiteQuality], None]
    ) -> None:
        self._study = study
        self._workers = runtime.workers
        self._pedigree = pedigree
        self._take_sites = take_sites
        self.digest = SiteDigest()
        self.totals = SampleTotals.empty(len(study.target.samples))
        names = study.scope.names
        x = [study.sex.contig] if study.sex else []
        # Without a sign that 23 is X, the numbers after it may be autosomes too.
        self._y = {name for name in names.spellings("Y") if x or not name[-1].isdigit()}
        mitochondria = {name for name in names.spellings("MT") if x or not name[-1].isdigit()}
        # Samples are judged by their autosomes, if there are any, so that the sexes do not differ.
        contigs = study.target.contigs.keys()
        self._judged = contigs - {*x, *self._y, *mitochondria} or contigs - self._y or set(contigs)

    def judge_regions(self, contig: str, regions: list[Span]) -> Iterator[RegionQuality]:
        target = self._study.target
        panel = self._study.panel
        comparer = ContigComparer(panel, contig) if panel else None
        panel_size = 2 * len(panel.panel.samples) if panel else 0
        should_have = target.contigs[contig].ploidy.is_called | (contig not in self._y)  # Females have no Y.
        samples = int(should_have.sum())
        for span, (counted, by_sample) in zip(regions, self._count_regions(contig, regions), strict=True):
            passed = int(np.sum(~counted.failed))
            comparison, panel_sites = comparer.compare(counted, span) if comparer else (without_panel(counted), None)
            if len(counted.sites):
                quality = judge_sites(contig, counted, comparison, samples, panel_size, self._pedigree is not None)
                add_to_digest(self.digest, quality)
                self._take_sites(quality)
            self.totals.everywhere.add(by_sample)
            if contig in self._judged:
                self.totals.calls.add(by_sample)
                self.totals.sites += passed
            is_poor = should_have & (by_sample.called < LOW_REGIONAL_CALL_RATE * passed) & (passed >= _FEWEST_SITES)
            yield RegionQuality(
                contig,
                *span,
                len(counted.sites),
                int(np.sum(comparison.is_used & (counted.calls.called > 0))),
                panel_sites,
                float(share(by_sample.called.sum(), passed * samples)),
                float(share(by_sample.heterozygous.sum(), by_sample.diploid.sum())),
                int(is_poor.sum()),
            )

    def _count_regions(self, contig: str, regions: list[Span]) -> Iterator[tuple[CountedSites, CallCounts]]:
        """Yield the counts by site and by sample for each region, even if it is empty."""
        target = self._study.target
        batches = target.batches(contig, Span(regions[0].first, regions[-1].last))
        groups = groupby(self._workers.map(self._count, by_region(batches, regions)), itemgetter(0))
        group = next(groups, None)
        for number in range(len(regions)):
            parts = []
            totals = CallCounts.zeros(len(target.samples))
            if group and group[0] == number:
                for _, batch, counted, by_sample in group[1]:
                    parts.append(counted)
                    totals.add(by_sample)
                    if contig in self._judged:
                        self.totals.fingerprints.add(batch, counted)
                group = next(groups, None)
            yield CountedSites.join(parts), totals

    def _count(self, task: tuple[int, Genotypes]) -> tuple[int, Genotypes, CountedSites, CallCounts]:
        number, batch = task
        return number, batch, *count_calls(batch, self._pedigree)
