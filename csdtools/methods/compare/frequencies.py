"""The frequencies of variants in a reference panel. A variant that the panel lacks has a frequency of zero."""

from functools import lru_cache

import numpy as np

from csdtools.data.arrays import Float64, Int64
from csdtools.data.contigs import ContigNames
from csdtools.data.panel import PanelChunk, ReferencePanel
from csdtools.data.sites import Sites
from csdtools.data.spans import Span, overlapping
from csdtools.qc.matching import shared_variants


class PanelFrequencies:
    def __init__(self, panel: ReferencePanel) -> None:
        self._panel = panel
        self._names = ContigNames(panel.contigs)
        self._load = lru_cache(4)(self._load_chunk)

    def of(self, contig: str, truth: Sites, sites: Int64, alleles: Int64) -> Float64:
        name = self._names.find(contig)
        known: dict[tuple[int, int], float] = {}
        for chunk in overlapping(self._panel.contigs[name].chunks if name else [], Span(*truth.positions[[0, -1]])):
            panel_sites, frequencies = self._load(chunk)
            for site, allele, panel_site, panel_allele in shared_variants(truth, panel_sites).tolist():
                known[site, max(allele, 1)] = frequencies[panel_site][panel_allele]
        return np.array([known.get(key, 0) for key in zip(sites.tolist(), alleles.tolist(), strict=True)], float)

    def _load_chunk(self, chunk: PanelChunk) -> tuple[Sites, list[list[float]]]:
        """Frequencies are [site, allele] among the called haplotypes. The last column gathers the uncalled ones."""
        sites = self._panel.sites(chunk)
        store = self._panel.haplotypes(chunk, sites)
        table = np.zeros((len(sites), sites.num_alleles.max() + 1))
        table[store.row_sites, np.where(store.row_alleles >= 0, store.row_alleles, -1)] = store.frequencies
        table[np.arange(len(sites)), store.major] = 1 - table.sum(axis=1)
        return sites, (table / (1 - table[:, -1:]).clip(1e-9)).tolist()
