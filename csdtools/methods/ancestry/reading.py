"""Read the sites that a target and its donors share, from a panel or from among the study's own samples."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Int8, Int16, Int64, offsets
from csdtools.data.contigs import is_unplaced
from csdtools.data.haplotypes import MISSING
from csdtools.data.panel import PanelChunk
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import WHOLE_CONTIG, overlapping
from csdtools.methods.ancestry.markers import MarkerBlock
from csdtools.qc.harmonise import HarmonisedCalls
from csdtools.qc.linked import LinkedStudy
from csdtools.qc.matching import MOST_PADDING
from csdtools.qc.study import Study

_CALLS_AT_ONCE = 2**22


def haplotypes_of(samples: Int64) -> Int64:
    return np.ravel(2 * samples[:, None] + [0, 1])


def blocks_against_panel(study: Study, donors: Int64, runtime: Runtime) -> Iterator[MarkerBlock]:
    """Yield the target's sites that the panel has too. The `donors` are samples of the panel."""
    assert study.panel
    for contig in study.target.contigs:
        if is_unplaced(contig) or not (chunks := study.panel.chunks(contig)):
            continue
        wanted = {chunk for span in study.reaches(contig) for chunk in overlapping(chunks, span)}
        reader = _ChunkReader(study, contig, haplotypes_of(donors))
        for blocks, fates in runtime.workers.map(reader.read, reader.beside(sorted(wanted))):
            runtime.summary.counts.update(fates)
            yield from blocks


class _ChunkReader:
    def __init__(self, study: Study, contig: str, columns: Int64) -> None:
        assert study.panel
        self._target = study.target
        self._reference = study.panel
        self._contig = contig
        self._columns = columns
        self._map = study.scope.map_of(contig)

    def beside(self, chunks: list[PanelChunk]) -> Iterator[tuple[PanelChunk, Genotypes]]:
        """Give each chunk the records that might match it. Only one thread may read the target."""
        batches = self._target.batches(self._contig, WHOLE_CONTIG)
        waiting: list[Genotypes] = []
        for chunk in chunks:
            span = chunk.first - MOST_PADDING, chunk.last + MOST_PADDING
            while (not waiting or waiting[-1].sites.positions[-1] <= span[1]) and (batch := next(batches, None)):
                waiting = [earlier for earlier in [*waiting, batch] if earlier.sites.positions[-1] >= span[0]]
            parts = [batch[batch.sites.between(*span)] for batch in waiting]
            if any(len(part.sites) for part in parts):
                yield chunk, Genotypes.join(parts, len(self._target.samples))

    def read(self, task: tuple[PanelChunk, Genotypes]) -> tuple[list[MarkerBlock], Counter[str]]:
        chunk, target = task
        panel = self._reference.panel
        sites = panel.sites(chunk)
        matches = self._reference.match(self._contig, target.sites, sites)
        fates = Counter(f"target_sites_{fate}" for fate in matches.fates[target.sites.between(chunk.first, chunk.last)])
        shared, typed = HarmonisedCalls.translate(target, sites, matches).evidence(sites)
        if not len(shared):
            return [], fates
        haplotypes = panel.haplotypes(chunk, sites)
        stored = self._target.contigs[self._contig]
        exists = np.ones(typed.calls.shape, bool)
        if stored.has_haploid:
            exists[:, 1::2] = stored.ploidy.along(typed.positions, typed.calls, stored.usual_ploidy) == 2
        # A site with several ALTs is one marker, which says whether a haplotype has the commonest allele.
        alleles = np.where(typed.calls < 0, np.int8(MISSING), typed.calls != haplotypes.major[shared, None])
        blocks = []
        step = max(_CALLS_AT_ONCE // haplotypes.size, 32)
        for part in (slice(start, start + step) for start in range(0, len(shared), step)):
            donors = haplotypes.recoded(shared[part], _codes(sites[shared[part]], haplotypes.major[shared[part]]))
            positions = typed.positions[part]
            morgans = self._map.at(positions) / 100
            donors = donors.take(self._columns, axis=1)
            blocks.append(MarkerBlock(self._contig, positions, morgans, donors, alleles[part], exists[part]))
        return blocks, fates


def _codes(sites: Sites, major: Int16) -> Int8:
    first = offsets(sites.num_alleles)
    codes = np.ones(first[-1], np.int8)
    codes[first[:-1] + major] = 0
    return codes


def blocks_within(study: Study, linked: LinkedStudy, donors: Int64) -> Iterator[MarkerBlock]:
    """Yield the loci of a study in which some of the samples are the `donors` of all."""
    columns = haplotypes_of(donors)
    is_unphased = np.zeros(len(linked.samples), bool)
    for run in linked.runs:
        genetic_map = study.scope.map_of(run.contig)
        for piece in linked.pieces(run, max(_CALLS_AT_ONCE // (2 * len(linked.samples)), 32), is_unphased):
            exists = np.broadcast_to((piece.target >= 0).any(axis=0), piece.target.shape)
            morgans = genetic_map.at(piece.positions) / 100
            yield MarkerBlock(run.contig, piece.positions, morgans, piece.target[:, columns], piece.target, exists)
