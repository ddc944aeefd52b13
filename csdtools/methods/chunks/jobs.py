"""Gather chunks into jobs, so that each job is worth starting and can be joined to the others."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from csdtools.data.contigs import ContigNames, is_unplaced
from csdtools.data.spans import LAST_POSITION, Span
from csdtools.methods.chunks.cutting import MinimumSize

_MOST_REGIONS = 500  # A job's regions must fit on a command line.


class JobFiles(NamedTuple):
    reference: Path | None
    genetic_map: Path | None


@dataclass(frozen=True)
class Job:
    contig: str  # This and the BED interval are those of its main part.
    bed_start: int
    bed_end: int
    regions: tuple[str, ...]
    markers: int
    centimorgans: float
    files: JobFiles

    def including(self, other: Job) -> Job:
        return replace(
            self,
            regions=self.regions + other.regions,
            markers=self.markers + other.markers,
            centimorgans=self.centimorgans + other.centimorgans,
        )


class CutContig(NamedTuple):
    whole: Job
    chunks: list[Job]


def region_text(contig: str, span: Span) -> str:
    return f"{contig}:{span.first}-{'' if span.last == LAST_POSITION else span.last}"


def gather(contigs: Iterable[CutContig], names: ContigNames, size: MinimumSize) -> list[Job]:
    """Short contigs share jobs. Unplaced markers go with a neighbour, since alone they could not be imputed."""
    jobs: list[Job] = []
    waiting = None
    has_room = False
    for whole, chunks in _with_twins_together(contigs, names):
        is_short = whole.markers < size.markers and whole.centimorgans < size.centimorgans
        if is_unplaced(whole.contig):
            if jobs:
                jobs[-1] = jobs[-1].including(whole)
            else:
                waiting = waiting.including(whole) if waiting else whole
            continue
        if is_short and has_room and jobs[-1].files == whole.files:
            jobs[-1] = jobs[-1].including(whole)
        else:
            jobs += chunks
        is_full = jobs[-1].markers >= size.markers and jobs[-1].centimorgans >= size.centimorgans
        has_room = is_short and not is_full and len(jobs[-1].regions) < _MOST_REGIONS
    if waiting:
        jobs[:1] = [jobs[0].including(waiting) if jobs else waiting]
    return jobs


def _with_twins_together(contigs: Iterable[CutContig], names: ContigNames) -> Iterable[CutContig]:
    """A region of X takes in PLINK's XY too, and files keep the two apart. So such a chromosome stays whole."""
    by_name: dict[str, CutContig] = {}
    earlier = ContigNames()
    for contig in contigs:
        if twin := earlier.find(contig.whole.contig, names):
            smaller, larger = sorted([contig.whole, by_name[twin].whole], key=lambda job: job.markers)
            both = larger.including(smaller)
            by_name[twin] = CutContig(both, [both])
        else:
            by_name[contig.whole.contig] = contig
            earlier.add(contig.whole.contig)
    return by_name.values()
