"""Join the bins in which a haplotype's likeliest source stays the same into tracts."""

import numpy as np

from csdtools.data.ancestry import NO_SOURCE, SURE, BinAncestry, Tracts
from csdtools.data.arrays import Float64, Int8, Int64


class TractJoiner:
    """Takes the results of a genome in order, and gives the tracts of each contig once it has ended."""

    def __init__(self) -> None:
        self._runs: list[tuple[Int64, Int64, Int64, Int8, Float64]] = []

    def add(self, part: BinAncestry) -> Tracts | None:
        sources = np.ascontiguousarray(part.sources.T)
        is_start = np.ones(sources.shape, bool)
        is_start[:, 1:] = sources[:, 1:] != sources[:, :-1]
        starts = np.flatnonzero(is_start)
        haplotypes, bins = np.divmod(starts, sources.shape[1])
        edges = part.bins.edges
        ends = edges[bins + np.diff(starts, append=sources.size)]
        weighted = (part.likeliest.T * np.diff(edges).astype(np.float32)).ravel()
        sums = np.add.reduceat(weighted, starts, dtype=np.float64)
        self._runs.append((haplotypes, edges[bins], ends, sources.ravel()[starts], sums))
        return self._joined(part.bins.contig) if part.bins.closes_contig else None

    def _joined(self, contig: str) -> Tracts:
        columns = [np.concatenate(column) for column in zip(*self._runs, strict=True)]
        self._runs = []
        order = np.argsort(columns[0], kind="stable")
        haplotypes, starts, ends, sources, sums = (column[order] for column in columns)
        firsts = np.flatnonzero(np.append(True, (np.diff(haplotypes) != 0) | (np.diff(sources) != 0)))
        ends = np.maximum.reduceat(ends, firsts)
        probabilities = np.add.reduceat(sums, firsts) / (ends - starts[firsts]).clip(1) / SURE
        tracts = Tracts(contig, starts[firsts], ends, haplotypes[firsts], sources[firsts], probabilities)
        kept = np.flatnonzero((tracts.sources != NO_SOURCE) & (tracts.ends > tracts.starts))
        return tracts.take(kept[np.argsort(tracts.starts[kept], kind="stable")])
