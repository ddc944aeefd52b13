"""The chunks of a file, as a table of regions."""

from contextlib import ExitStack
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Monitor, Summary
from csdtools.data.spans import LAST_POSITION
from csdtools.io.tables.table import open_table
from csdtools.methods.chunks.cutting import Least, cut
from csdtools.pipelines.inputs import Inputs, StudyFiles


def cut_file(study: StudyFiles, output: Path, core: Least, overlap: Least, monitor: Monitor) -> Summary:
    """The outer chunks of a contig reach its ends, so that a panel's sites beyond the markers are in one."""
    summary, rows, met = study.summary(), list[tuple[object, ...]](), []
    with ExitStack() as stack:
        table, inputs = stack.enter_context(open_table(output)), Inputs(study, stack)
        monitor.stage(f"reading {inputs.source.name}")
        for contig, batches in groupby(inputs.source.batches(), itemgetter(0)):
            inputs.names.add(contig)
            met.append(contig)
            if not (spans := inputs.spans(contig)):
                continue
            if len(spans) > 1:
                raise InputError(f"--regions has {len(spans)} parts of {contig}, which could not be joined; give one")
            genetic_map, (first, last) = inputs.map_of(contig), spans[0]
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
    return summary
