"""The chunks of a file, as a table of regions."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Float64, Int64
from csdtools.data.contigs import ContigNames, bare_name, is_unplaced
from csdtools.data.genetic_map import ONE_CM_PER_MB, ContigMap
from csdtools.data.sites import Sites
from csdtools.data.spans import Span
from csdtools.data.windows import Window
from csdtools.io.bam.source import snps_among
from csdtools.io.panel.reference import ReferenceFile
from csdtools.io.patterns import WILDCARD, FilePattern
from csdtools.io.tables.table import open_table
from csdtools.io.text.genetic_map import GeneticMap
from csdtools.methods.chunks.cutting import MinimumSize, cut
from csdtools.methods.chunks.jobs import CutContig, Job, JobFiles, gather, region_text
from csdtools.pipelines.alignments import AlignmentInputs
from csdtools.pipelines.inputs import Inputs, StudyFiles, note_map

_COLUMNS = "#chrom", "start", "end", "chunk", "region", "markers", "cm"

type _MarkersByContig = Iterator[tuple[str, Callable[[JobFiles], Iterator[Sites]]]]  # Each needs the contig's files.


class _FileFinder:
    """It finds each contig's panel and map, each of which is one file for the genome or a pattern."""

    def __init__(self, study: StudyFiles, runtime: Runtime) -> None:
        self._study = study
        self._open_map = cache(partial(GeneticMap, layout=study.map_format))
        self._maps = _as_pattern(study.genetic_map)
        self._panels = _as_pattern(study.reference)
        self._in_panel = ContigNames()
        self.is_worth_listing = bool(study.reference or self._maps)
        if study.genetic_map and not self._maps:
            self._open_map(study.genetic_map)
        if study.reference and not self._panels:
            reference = ReferenceFile(study.reference, runtime)
            if not reference.contigs.names:
                reference.load(lambda contig: [], runtime)
            self._in_panel = reference.contigs

    def find(self, contig: str, names: ContigNames) -> tuple[JobFiles, ContigMap]:
        """A contig that cannot be imputed, or that does not recombine, may lack a map."""
        if is_unplaced(contig):
            return JobFiles(None, None), ONE_CM_PER_MB
        if self._panels:
            reference = self._panels.find(contig, names)
        else:
            reference = self._study.reference if self._in_panel.find(contig, names) else None
        path = self._maps.find(contig, names) if self._maps else self._study.genetic_map
        try:
            if self._maps and not path:
                raise InputError(
                    f"no file of {self._study.genetic_map} is for chromosome {contig}; "
                    "add its map, or choose chromosomes with --regions"
                )
            return JobFiles(reference, path), self._open_map(path).for_contig(contig, names) if path else ONE_CM_PER_MB
        except InputError:
            is_unlinked = bare_name(contig) in ("Y", "MT")
            if not is_unlinked and (reference or not self._study.reference):
                raise
            return JobFiles(reference, None), ONE_CM_PER_MB


def _as_pattern(path: Path | None) -> FilePattern | None:
    return FilePattern(path) if path and WILDCARD in str(path) else None


def cut_file(study: StudyFiles, output: Path, core: MinimumSize, overlap: MinimumSize, runtime: Runtime) -> None:
    contigs = []
    contigs_seen = []
    note_map(study, runtime, "1 cM/Mb was assumed")
    table = runtime.keep(open_table(output))
    finder = _FileFinder(study, runtime)
    alone = replace(study, reference=None, genetic_map=None)
    inputs = AlignmentInputs(alone, runtime) if study.alignments else Inputs(alone, runtime)
    runtime.stage(f"reading {inputs.source.name}")
    for contig, markers in _panel_snps(inputs, runtime) if isinstance(inputs, AlignmentInputs) else _records(inputs):
        inputs.scope.names.add(contig)
        contigs_seen.append(contig)
        if not (spans := inputs.scope.spans(contig)):
            continue
        if len(spans) > 1:
            raise InputError(f"the regions have {len(spans)} parts of {contig}, which could not be joined; give one")
        files, genetic_map = finder.find(contig, inputs.scope.names)
        parts = [sites.positions[sites.between(*spans[0])].copy() for sites in markers(files)]
        positions = np.unique(np.concatenate([np.empty(0, np.int64), *parts]))
        if not len(positions):
            continue
        centimorgans = genetic_map.at(positions)
        as_job = partial(_as_job, contig, spans[0], positions, centimorgans, files)
        every_marker = Span(0, len(positions) - 1)
        whole = as_job(Window(every_marker, every_marker))
        is_cut = len(positions) >= 2 * core.markers
        contigs.append(CutContig(whole, list(map(as_job, cut(centimorgans, core, overlap))) if is_cut else [whole]))
        runtime.summary.counts["markers"] += len(positions)
    if not contigs and not (study.alignments and any(map(inputs.scope.spans, contigs_seen))):
        raise study.regions.nothing_found(inputs.source.name, contigs_seen)
    jobs = gather(contigs, inputs.scope.names, core) if contigs else []
    if study.reference and not any(job.files.reference for job in jobs):
        raise InputError(f"{inputs.source.name} and {study.reference} have no chromosome in common")
    rows: list[tuple[object, ...]] = [(*_COLUMNS, "reference", "map")]
    for number, job in enumerate(jobs, 1):
        place = job.contig, job.bed_start, job.bed_end, number, ",".join(job.regions)
        rows.append((*place, job.markers, f"{job.centimorgans:.3f}", *(str(path or ".") for path in job.files)))
    table.write([row if finder.is_worth_listing else row[: len(_COLUMNS)] for row in rows])
    runtime.summary.counts["chunks"] = len(jobs)


def _records(inputs: Inputs) -> _MarkersByContig:
    inputs.source.read_likelihoods()  # A record may then lack GT.
    for contig, batches in groupby(inputs.source.batches(), itemgetter(0)):
        yield contig, lambda files: (batch.sites for _, batch in batches)  # noqa: B023


def _panel_snps(inputs: AlignmentInputs, runtime: Runtime) -> _MarkersByContig:
    load = cache(lambda path: inputs.load(ReferenceFile(path, runtime)))
    shared_contigs = cache(lambda path: inputs.reads.shared_contigs(load(path)))

    def snps(contig: str, files: JobFiles) -> Iterator[Sites]:
        for chunk in shared_contigs(files.reference).get(contig, []) if files.reference else []:
            yield snps_among(load(files.reference).sites(chunk))

    for contig in inputs.reads.contig_lengths:
        yield contig, partial(snps, contig)


def _as_job(contig: str, span: Span, positions: Int64, centimorgans: Float64, files: JobFiles, markers: Window) -> Job:
    """A contig's outer chunks reach the ends of its span, so that they take in a panel's sites beyond the markers."""
    core, reach = markers
    final = len(positions) - 1
    first = int(positions[reach.first]) if reach.first else span.first
    last = int(positions[reach.last + 1]) - 1 if reach.last < final else span.last
    return Job(
        contig,
        bed_start=max(int(positions[core.first]) - 1, 0),
        bed_end=int(positions[core.last + 1]) - 1 if core.last < final else int(positions[-1]),
        regions=(region_text(contig, Span(first, last)),),
        markers=reach.last + 1 - reach.first,
        centimorgans=0 if is_unplaced(contig) else float(centimorgans[reach.last] - centimorgans[reach.first]),
        files=files,
    )
