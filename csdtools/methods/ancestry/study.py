"""Local ancestry of a study: against its panel, or against those of its own samples that have demes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.ancestry import BinAncestry, as_probabilities
from csdtools.data.arrays import Float32, Int32, Int64
from csdtools.data.demes import DemeMembership
from csdtools.data.sites import Genotypes
from csdtools.data.spans import WHOLE_CONTIG, overlapping
from csdtools.methods.ancestry.estimator import AncestryEstimate, AncestrySamples
from csdtools.methods.ancestry.reading import blocks_against_panel, blocks_within
from csdtools.qc.linked import Coverage, LinkedStudy
from csdtools.qc.spelling import is_reference_block
from csdtools.qc.study import Study

_CALLS_AT_ONCE = 2**17
_ROWS_AT_ONCE = 2**18


def estimate_against_panel(study: Study, membership: DemeMembership, runtime: Runtime) -> AncestryEstimate:
    """The study must be phased, and the `membership` is of the samples of its panel."""
    assert study.panel
    samples = AncestrySamples(study.target.name, study.target.samples, study.panel.panel.samples, membership)
    runtime.summary.counts.update(
        samples=len(samples.targets),
        demes=len(membership.names),
        reference_samples_with_no_deme=len(samples.panel_samples) - len(samples.donors),
    )
    return AncestryEstimate(blocks_against_panel(study, samples.donors, runtime), samples, runtime)


def by_contig(study: Study, parts: Iterator[BinAncestry]) -> Iterator[tuple[str, BinAncestry | None]]:
    """Go through all the contigs of the target. One that has no markers comes once, with no ancestry."""
    part = next(parts, None)
    for contig in study.target.contigs:
        if not part or part.bins.contig != contig:
            yield contig, None
        while part and part.bins.contig == contig:
            yield contig, part
            part = next(parts, None)


def records_of(study: Study, contig: str, part: BinAncestry | None) -> Iterator[Genotypes]:
    """Yield the records that take their ancestry from a part, in small batches."""
    reach = part.bins.reach if part else WHOLE_CONTIG
    step = max(_CALLS_AT_ONCE // (2 * len(study.target.samples)), 1)
    for span in overlapping(study.scope.spans(contig), reach):
        for batch in study.target.batches(contig, span.within(reach)):
            long = np.flatnonzero(batch.sites.spans > 1).tolist()
            if blocks := [site for site in long if is_reference_block(batch.sites, site)]:
                batch = batch[np.delete(np.arange(len(batch.sites)), blocks)]
            yield from (batch[start : start + step] for start in range(0, len(batch.sites), step))


class AncestryBlock(NamedTuple):
    contig: str
    positions: Int64
    haplotypes: Int32  # These are the ones that exist at the positions.
    probabilities: Float32  # [position, haplotype, deme]


class OneFileAncestry:
    """The ancestry of a phased study in which the samples that have demes are the donors of all."""

    def __init__(self, study: Study, coverage: Coverage, membership: DemeMembership, runtime: Runtime) -> None:
        linked = LinkedStudy(study, coverage, runtime.summary)
        self._linked = linked
        self._counts = runtime.summary.counts
        samples = AncestrySamples(linked.name, linked.samples, linked.samples, membership)
        blocks = blocks_within(study, linked, samples.donors)
        self.estimate = AncestryEstimate(blocks, samples, runtime, is_one_file=True)

    def at_steps(self, step: int, keeps_phase: bool) -> Iterator[AncestryBlock]:
        """Yield the probabilities at each multiple of `step`."""
        steps: dict[str, list[Int64]] = {}
        for run in self._linked.runs:
            multiples = np.arange(run.span.first + -run.span.first % step, run.reach + 1, step)
            steps.setdefault(run.contig, []).append(multiples)
        count = 0
        for part in self.estimate.windows(keeps_phase):
            positions = np.concatenate(steps[part.bins.contig])
            first, last = part.bins.reach
            if len(positions := positions[(positions >= first) & (positions <= last)]):
                count += len(positions)
                yield from _blocks_at(part, positions)
        if not count:
            raise InputError(f"{self._linked.name} does not reach over a multiple of {step:,}; give a smaller --step")
        self._counts["positions"] = count


def _blocks_at(part: BinAncestry, positions: Int64) -> Iterator[AncestryBlock]:
    """Cut the positions wherever other haplotypes exist."""
    bins = part.bins.holding(positions)
    exists = part.likeliest > 0
    changes = np.cumsum(np.append(False, (exists[1:] != exists[:-1]).any(axis=1)))
    most = max(_ROWS_AT_ONCE // exists.shape[1], 1)
    cuts = np.union1d(np.flatnonzero(np.diff(changes[bins])) + 1, np.arange(most, len(bins), most))
    for at, in_bins in zip(np.split(positions, cuts), np.split(bins, cuts), strict=True):
        haplotypes = np.flatnonzero(exists[in_bins[0]]).astype(np.int32)
        yield AncestryBlock(
            part.bins.contig, at, haplotypes, as_probabilities(part.mended[np.ix_(in_bins, haplotypes)])
        )
