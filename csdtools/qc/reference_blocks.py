"""Turn the reference blocks of a gVCF into calls of REF at the panel's sites within them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from csdtools.data.arrays import Bool, Int16, Int64
from csdtools.data.haplotypes import MISSING
from csdtools.data.panel import PanelChunk
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import LAST_POSITION, Span, overlapping
from csdtools.qc.matching import match_sites
from csdtools.qc.spelling import has_no_alt, is_reference_block
from csdtools.qc.study import Study


def expand_reference_blocks(study: Study, counts: Counter[str]) -> None:
    """Replace the target's blocks by records of the panel. Phasing and imputation then see an ordinary file."""
    for contig, stored in list(study.target.contigs.items()):
        parts = (study.target.sites(contig, Span(batch.first, batch.last)) for batch in stored.batches)
        if study.panel and study.panel.chunks(contig) and any(_blocks_among(sites).any() for sites in parts):
            batches = _Expansion(study, contig, counts).batches()
            study.target.put(contig, (batch for batch in batches if len(batch.sites)))


def _blocks_among(sites: Sites) -> Bool:
    is_block = np.fromiter(map(has_no_alt, sites.labels), bool, len(sites))
    is_block[is_block] = [is_reference_block(sites, site) for site in np.flatnonzero(is_block).tolist()]
    return is_block


@dataclass(frozen=True)
class _Expansion:
    study: Study
    contig: str
    counts: Counter[str]

    def batches(self) -> Iterator[Genotypes]:
        assert self.study.panel
        chunks = self.study.panel.chunks(self.contig)
        needed = {chunk for span in self.study.reaches(self.contig) for chunk in overlapping(chunks, span)}
        samples = len(self.study.target.samples)
        blocks = Genotypes.join([], samples)
        done = -1
        for chunk in sorted(needed):
            parts = [_reaching(blocks, chunk)]
            for records, earlier_blocks in self._split(Span(done + 1, chunk.first - 1)):
                parts.append(_reaching(earlier_blocks, chunk))
                yield records
            inside = list(self._split(Span(chunk.first, chunk.last)))
            blocks = Genotypes.join(parts + [inner_blocks for _, inner_blocks in inside], samples)
            records = Genotypes.join([inner_records for inner_records, _ in inside], samples)
            yield self._with_calls_of(blocks, records, self.study.panel.panel.sites(chunk))
            done = chunk.last
        for records, _ in self._split(Span(done + 1, LAST_POSITION)):
            yield records

    def _split(self, span: Span) -> Iterator[tuple[Genotypes, Genotypes]]:
        """Yield each batch as its ordinary records, and its blocks that pass FILTER."""
        for batch in self.study.target.batches(self.contig, span):
            is_block = _blocks_among(batch.sites)
            self.counts["reference_blocks"] += int(is_block.sum())
            yield batch[np.flatnonzero(~is_block)], batch[np.flatnonzero(is_block & ~batch.failed())]

    def _with_calls_of(self, blocks: Genotypes, records: Genotypes, panel: Sites) -> Genotypes:
        # In a merged file, one sample's block may lie over a record that is there for another sample.
        links = match_sites(records.sites, panel).links
        in_blocks = _calls_within(blocks, records.sites.positions)
        in_blocks[[link.target_site for link in links if link.translation[0]]] = MISSING
        is_filled = _uncalled(records.calls) & ~_uncalled(in_blocks)
        records = replace(records, calls=np.where(np.repeat(is_filled, 2, axis=1), in_blocks, records.calls))

        calls = _calls_within(blocks, panel.positions)
        is_typed = (calls == 0).any(axis=1)
        is_typed[[link.panel_site for link in links]] = False
        # The callers that write blocks do not look for structural variants.
        is_typed &= [b"\t<" not in label and not has_no_alt(label) for label in panel.labels]
        sites = np.flatnonzero(is_typed)
        self.counts["sites_typed_by_reference_blocks"] += len(sites)
        samples = len(self.study.target.samples)
        typed = Genotypes(panel[sites], [b""] * len(sites), calls[sites], np.zeros((len(sites), samples), bool))
        both = Genotypes.join([records, typed], samples)
        return both[np.argsort(both.sites.positions, kind="stable")]


def _reaching(blocks: Genotypes, chunk: PanelChunk) -> Genotypes:
    return blocks[np.flatnonzero(blocks.sites.positions + blocks.sites.spans > chunk.first)]


def _uncalled(calls: Int16) -> Bool:
    return np.asarray((calls[:, ::2] < 0) & (calls[:, 1::2] < 0))


def _calls_within(blocks: Genotypes, positions: Int64) -> Int16:
    """Give each position the calls of the blocks over it. A sample that no block calls as REF there is missing."""
    calls = np.full((len(positions), blocks.calls.shape[1]), MISSING, np.int16)
    starts = np.searchsorted(positions, blocks.sites.positions)
    ends = np.searchsorted(positions, blocks.sites.positions + blocks.sites.spans)
    for block in np.flatnonzero(starts < ends).tolist():
        row = blocks.calls[block]
        is_reference = (row[::2] == 0) & (row[1::2] <= 0) & (row[1::2] != MISSING)
        np.copyto(calls[starts[block] : ends[block]], row, where=np.repeat(is_reference, 2))
    return calls
