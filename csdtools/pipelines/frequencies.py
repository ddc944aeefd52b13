"""The frequencies of variants in a reference. One that it lacks has none."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Bool, Float64, Int64
from csdtools.data.contigs import ContigNames
from csdtools.data.panel import PanelChunk
from csdtools.data.regions import Regions
from csdtools.data.sites import Sites
from csdtools.data.spans import Span, overlapping
from csdtools.io.panel.reference import ReferenceFile
from csdtools.qc.matching import shared_variants


class PanelFrequencies:
    def __init__(self, path: Path, regions: Regions, runtime: Runtime) -> None:
        self._panel = ReferenceFile(path, runtime).load(regions.on, runtime)
        self._names, self._load = ContigNames(self._panel.contigs), lru_cache(4)(self._load_chunk)

    def of(self, contig: str, truth: Sites, sites: Int64, alleles: Int64) -> Float64:
        name, found = self._names.find(contig), dict[tuple[int, int], float]()
        for chunk in overlapping(self._panel.contigs[name].chunks if name else [], Span(*truth.positions[[0, -1]])):
            theirs, frequencies = self._load(chunk)
            for site, allele, their_site, their_allele in shared_variants(truth, theirs).tolist():
                found[site, max(allele, 1)] = frequencies[their_site][their_allele]
        return np.array([found.get(key, 0) for key in zip(sites.tolist(), alleles.tolist(), strict=True)], float)

    def _load_chunk(self, chunk: PanelChunk) -> tuple[Sites, list[list[float]]]:
        store = self._panel.haplotypes(chunk, sites := self._panel.sites(chunk))
        is_allele: Bool = store.row_alleles >= 0
        table = np.zeros((len(sites), sites.num_alleles.max() + 1))
        table[store.row_sites, np.where(is_allele, store.row_alleles, -1)] = store.frequencies
        table[np.arange(len(sites)), store.major] = 1 - table.sum(axis=1)
        return sites, (table / (1 - table[:, -1:]).clip(1e-9)).tolist()
