"""The chunks of a file, as a table of regions."""

from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.spans import LAST_POSITION
from csdtools.io.tables.table import open_table
from csdtools.methods.chunks.cutting import MinimumSize, cut
from csdtools.pipelines.inputs import Inputs, StudyFiles, note_map


def cut_file(study: StudyFiles, output: Path, core: MinimumSize, overlap: MinimumSize, runtime: Runtime) -> None:
    """A contig's outer chunks reach its ends, so that they take in a panel's sites beyond the markers."""
    rows: list[tuple[object, ...]] = []
    contigs_seen = []
    note_map(study, runtime, "1 cM/Mb was assumed")
    table = runtime.keep(open_table(output))
    inputs = Inputs(study, runtime)
    runtime.stage(f"reading {inputs.source.name}")
    for contig, batches in groupby(inputs.source.batches(), itemgetter(0)):
        inputs.scope.names.add(contig)
        contigs_seen.append(contig)
        if not (spans := inputs.scope.spans(contig)):
            continue
        if len(spans) > 1:
            raise InputError(f"--regions has {len(spans)} parts of {contig}, which could not be joined; give one")
        genetic_map = inputs.scope.map_of(contig)
        first, last = spans[0]
        parts = [batch.sites.positions[batch.sites.between(first, last)].copy() for _, batch in batches]
        positions = np.unique(np.concatenate(parts))
        if not len(positions):
            continue
        centimorgans = genetic_map.at(positions)
        region_starts = [first, *positions[1:].tolist(), last + 1]
        bed_edges = [*np.maximum(positions - 1, 0).tolist(), int(positions[-1])]
        for inner, outer in cut(centimorgans, core, overlap):
            region = f"{contig}:{region_starts[outer.first]}-{region_starts[outer.last + 1] - 1}"
            region = region.removesuffix(str(LAST_POSITION))
            markers = outer.last + 1 - outer.first
            length = f"{centimorgans[outer.last] - centimorgans[outer.first]:.3f}"
            number = len(rows) + 1
            rows.append((contig, bed_edges[inner.first], bed_edges[inner.last + 1], number, region, markers, length))
        runtime.summary.counts["markers"] += len(positions)
    if not rows:
        raise study.regions.nothing_found(inputs.source.name, contigs_seen)
    table.write([("#chrom", "start", "end", "chunk", "region", "markers", "cm"), *rows])
    runtime.summary.counts["chunks"] = len(rows)
