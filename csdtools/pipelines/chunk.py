"""The chunks of a file, as a table of regions."""

from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.spans import LAST_POSITION
from csdtools.io.tables.table import open_table
from csdtools.methods.chunks.cutting import Least, cut
from csdtools.pipelines.inputs import Inputs, StudyFiles, note_map


def cut_file(study: StudyFiles, output: Path, core: Least, overlap: Least, runtime: Runtime) -> None:
    """The outer chunks of a contig reach its ends, so that a panel's sites beyond the markers are in one."""
    summary, rows, met = runtime.summary, list[tuple[object, ...]](), []
    note_map(study, runtime, "1 cM/Mb was assumed")
    table, inputs = runtime.keep(open_table(output)), Inputs(study, runtime)
    runtime.stage(f"reading {inputs.source.name}")
    for contig, batches in groupby(inputs.source.batches(), itemgetter(0)):
        inputs.scope.names.add(contig)
        met.append(contig)
        if not (spans := inputs.scope.spans(contig)):
            continue
        if len(spans) > 1:
            raise InputError(f"--regions has {len(spans)} parts of {contig}, which could not be joined; give one")
        genetic_map, (first, last) = inputs.scope.map_of(contig), spans[0]
        parts = [batch.sites.positions[batch.sites.between(first, last)].copy() for _, batch in batches]
        if not len(positions := np.unique(np.concatenate(parts))):
            continue
        places, starts = genetic_map.at(positions), [first, *positions[1:].tolist(), last + 1]
        for outer, outer_end, inner, end in cut(places, core, overlap).tolist():
            region = f"{contig}:{starts[outer]}-{starts[outer_end] - 1}".removesuffix(str(LAST_POSITION))
            extent = max(positions[inner] - 1, 0), positions[end] - 1 if end < len(positions) else positions[-1]
            length = f"{places[outer_end - 1] - places[outer]:.3f}"
            rows.append((contig, *extent, len(rows) + 1, region, outer_end - outer, length))
        summary.counts["markers"] += len(positions)
    if not rows:
        raise study.regions.nothing_found(inputs.source.name, met)
    table.write([("#chrom", "start", "end", "chunk", "region", "markers", "cm"), *rows])
    summary.counts["chunks"] = len(rows)
