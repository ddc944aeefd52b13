"""The parts of a study that are phased at once: one window of a long contig, or many short contigs."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from csdtools.data.contigs import is_unplaced
from csdtools.data.spans import Span
from csdtools.data.windows import Window
from csdtools.methods.phase.windows import PhaseLimits, phasing_loads, plan_phasing
from csdtools.qc.study import Study

_SHORT = 0.25  # A stretch is short if it would fill less than this share of a window.
_NO_POSITION = Span(0, 0)


class Part(NamedTuple):
    contig: str
    window: Window
    following: Window | None = None  # This window takes up the phase where the part ends.
    load: float = 1  # This is the share of a window that the part takes.
    is_placed: bool = True  # Records with no known place have no neighbours to be phased with.


def parts_by_window(study: Study, contigs: Iterable[str], limits: PhaseLimits) -> Iterator[list[Part]]:
    """Yield all that the study reaches on these contigs, in order. Each list is as much as one window can hold."""
    waiting: list[Part] = []
    load = 0.0
    for contig in contigs:
        for part in _parts_of(study, contig, limits):
            if waiting and load + part.load > 1:
                yield waiting
                waiting = []
                load = 0
            waiting.append(part)
            load += part.load
    if waiting:
        yield waiting


def _parts_of(study: Study, contig: str, limits: PhaseLimits) -> Iterator[Part]:
    stored = study.target.contigs[contig]
    size = 2 * (len(study.target.samples) + (len(study.panel.panel.samples) if study.panel else 0))
    if is_unplaced(contig) or stored.positions[0] == 0:
        span = Span(0, int(stored.positions[-1])) if is_unplaced(contig) else _NO_POSITION
        yield Part(contig, Window(span, span), load=0, is_placed=False)
    for reach in [] if is_unplaced(contig) else study.reaches(contig):
        inside = slice(*np.searchsorted(stored.positions, [max(reach.first, 1), reach.last + 1]))
        positions = stored.positions[inside]
        if not len(positions):
            continue
        measures = stored.heterozygosities[inside], study.scope.map_of(contig).at(positions), size, limits
        if (load := float(phasing_loads(*measures)[-1])) < _SHORT:
            span = Span(int(positions[0]), int(positions[-1]))
            yield Part(contig, Window(span, span), load=load)
        else:
            windows = plan_phasing(positions, *measures)
            yield from (Part(contig, *pair) for pair in zip_longest(windows, windows[1:]))
