"""Phase and impute arrays, by the same windows and steps as files."""

import io
import tempfile
from contextlib import ExitStack

import numpy as np

from csdtools.base.runtime import Monitor, Summary
from csdtools.base.threads import Workers
from csdtools.data.array_source import CONTIG, ArraySource
from csdtools.data.arrays import Float32, Int8, Int64, UInt8, offsets, ragged_range
from csdtools.data.genetic_map import ContigMap
from csdtools.data.records import ImputedRecords
from csdtools.data.spans import WHOLE_CONTIG
from csdtools.data.store import GenotypeStore
from csdtools.io.panel.file import PanelFile
from csdtools.io.panel.packing import PanelPacker
from csdtools.methods.impute.contig import ContigRun, SharedWork
from csdtools.methods.impute.imputer import Imputer
from csdtools.methods.impute.windows import WindowLimits
from csdtools.methods.phase.contig import ContigPhasing, PhaseWork
from csdtools.methods.phase.in_place import phase_first
from csdtools.methods.phase.known_phase import Sources
from csdtools.methods.phase.phaser import Phaser
from csdtools.methods.phase.results import CERTAIN
from csdtools.methods.phase.windows import PhaseLimits
from csdtools.pipelines.inputs import MatchedPanel


def phase_arrays(
    source: ArraySource, reference: ArraySource | None, genetic_map: ContigMap, passes: int, threads: int, seed: int
) -> Int8:
    """[site, haplotype]."""
    with ExitStack() as stack:
        workers, target = stack.enter_context(Workers(threads)), GenotypeStore(source, io.BytesIO(), bool)
        panel, phaser = _packed(reference, workers, stack) if reference else None, Phaser(passes, True, workers)
        work = PhaseWork(target, panel, phaser, Sources(), PhaseLimits(), seed, Monitor(), Summary())
        parts = []
        for batch, window, first in ContigPhasing(work, CONTIG, genetic_map).batches([WHOLE_CONTIG], [WHOLE_CONTIG]):
            if window is None:
                raise ValueError("one sample cannot be phased alone; give a reference")
            parts.append(window.calls(batch, first).astype(np.int8))
        return np.concatenate(parts)


def impute_arrays(
    source: ArraySource, reference: ArraySource, positions: Int64, genetic_map: ContigMap, threads: int, seed: int
) -> Float32:
    """[site of the reference, haplotype]: the probability of an allele other than 0."""
    with ExitStack() as stack:
        workers, target = stack.enter_context(Workers(threads)), GenotypeStore(source, io.BytesIO(), bool)
        panel, monitor, summary = _packed(reference, workers, stack), Monitor(), Summary()
        if not target.contigs[CONTIG].is_phased:
            phase_first(target, CONTIG, [WHOLE_CONTIG], genetic_map, panel, workers, seed, monitor, summary)
        writer, imputer = _Dosages(positions, 2 * len(target.samples)), Imputer(workers, seed)
        work = SharedWork(target, panel.panel, imputer, writer, workers, WindowLimits(), False, monitor, summary)
        ContigRun(work, CONTIG, panel.contigs[CONTIG].chunks, genetic_map).write([WHOLE_CONTIG])
        return writer.table


def _packed(reference: ArraySource, workers: Workers, stack: ExitStack) -> MatchedPanel:
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    PanelPacker(reference, lambda _: [WHOLE_CONTIG]).write(file, workers, lambda _: None)
    panel = PanelFile(file, reference.name)
    return MatchedPanel(panel, panel.contigs, False)


class _Dosages:
    def __init__(self, positions: Int64, haplotypes: int) -> None:
        self._positions, self.table = positions, np.empty((len(positions), haplotypes), np.float32)

    def encode(self, contig: str, records: ImputedRecords, probabilities: UInt8) -> list[bytes]:
        rows = probabilities[ragged_range(records.first_rows, records.alts)]
        sums = rows if len(rows) == len(records.alts) else np.add.reduceat(rows, offsets(records.alts)[:-1])
        self.table[np.searchsorted(self._positions, records.positions)] = sums / np.float32(CERTAIN)
        return []

    def write(self, pieces: list[bytes]) -> None:
        """Each thread has filled its own rows."""
