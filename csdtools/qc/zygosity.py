"""Tell whether a sample's reads come from one haplotype or from two, even if hardly any site has two reads.

Alleles at linked sites go together on one haplotype, as the panel shows. Reads from two haplotypes often break such a
pair. This tells males from females on X, and inbred lines from pseudo-haploid samples.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Bool, Float32, Float64, Int64, UInt8
from csdtools.data.haplotypes import Haplotypes
from csdtools.data.panel import PanelChunk, load_chunk
from csdtools.data.sites import is_informative
from csdtools.data.spans import WHOLE_CONTIG, Span, overlapping
from csdtools.data.store import GenotypeStore
from csdtools.qc.likelihoods import ONE_READ, likelihoods_in_panel, with_one_read
from csdtools.qc.overlap import MatchedPanel

DECISIVE = 6  # This and the next are log odds.
_SETTLED = 30  # A sample with these odds, from at least so many chunks, is read no further.
_FEWEST_CHUNKS = 4
_PANEL_HAPLOTYPES = 256
_COMMON = 0.1
_MOST_SITES = 1000  # A chunk with more common sites than this is thinned.
_SAMPLES_AT_ONCE = 256
_LEAST_GAP = 500  # Closer sites than this may have been read from one molecule.
_NEIGHBOURS = 6  # A site is paired with the most linked of this many that the sample has after the gap.
# The hypotheses of two haplotypes and of one give a pair these chances of showing just one. That allows for runs of
# homozygosity and for errors. A pseudoautosomal region is short, so it may well be largely homozygous.
_FOR_SAMPLES = 0.15, 0.75
_FOR_REGIONS = 0.5, 0.95
_CHANCES = (0.1 ** (np.minimum(np.arange(256), ONE_READ.max()) / 10)).astype(np.float32)


class Zygosity(NamedTuple):
    """Each array has a value for each sample."""

    log_odds: Float64  # These are in favour of two haplotypes.
    differences: Float64  # This counts its differences from a haplotype of the panel,
    if_native: Float64  # and this counts those that another such haplotype would have.


class _CommonSites(NamedTuple):
    positions: Int64
    together: Float32  # [site, site] is the share of the panel that carries both rows.
    likelihoods: UInt8  # [site, sample, copies]


@dataclass(frozen=True)
class ZygosityTest:
    store: GenotypeStore
    panel: MatchedPanel
    is_drawn: Bool | None = None  # The calls of these samples are taken for one read each.

    def of_samples(self, places: list[tuple[str, Span]], samples: Int64) -> Zygosity:
        """The chunks are visited in a scattered order, so that no run of homozygosity can settle a sample."""
        chunks = [
            (contig, span, chunk) for contig, span in places for chunk in overlapping(self.panel.chunks(contig), span)
        ]
        totals = np.zeros((3, len(samples)))
        visits = np.zeros(len(samples), np.int64)
        for number in np.random.default_rng(0).permutation(len(chunks)).tolist():
            unsettled = np.flatnonzero((np.abs(totals[0]) < _SETTLED) | (visits < _FEWEST_CHUNKS))
            if not len(unsettled):
                break
            if sites := self._common_sites(*chunks[number]):
                visits += 1
                for part in np.split(unsettled, range(_SAMPLES_AT_ONCE, len(unsettled), _SAMPLES_AT_ONCE)):
                    totals[:, part] += _by_sample(sites._replace(likelihoods=sites.likelihoods[:, samples[part]]))
        return Zygosity(*totals)

    def along(self, contig: str, samples: Int64) -> tuple[Int64, Float64]:
        """Return the positions of the pairs that these samples have, and the log odds of each."""
        parts = [(np.empty(0, np.int64), np.empty(0))]
        for chunk in self.panel.chunks(contig):
            if sites := self._common_sites(contig, WHOLE_CONTIG, chunk):
                _, rows, log_odds = _pairs(sites._replace(likelihoods=sites.likelihoods[:, samples]), _FOR_REGIONS)
                parts.append((sites.positions[rows], log_odds))
        positions, odds = map(np.concatenate, zip(*parts, strict=True))
        return positions, odds

    def _common_sites(self, contig: str, span: Span, chunk: PanelChunk) -> _CommonSites | None:
        target = self.store.genotypes(contig, span.within(Span(chunk.first, chunk.last)))
        if not len(target.sites):
            return None
        sites, haplotypes = load_chunk(self.panel.panel, chunk)
        common = haplotypes.row_sites[(haplotypes.frequencies > _COMMON) & (haplotypes.row_alleles >= 0)]
        common = common[(sites.num_alleles[common] == 2) & np.isin(sites.positions[common], target.sites.positions)]
        if not len(common):
            return None
        common = common[:: -(-len(common) // _MOST_SITES)]
        present = np.flatnonzero(haplotypes.present)
        calls = haplotypes.recoded(common, np.tile(np.array([0, 1], np.int8), len(common)))
        calls = calls[:, present[:: -(-len(present) // _PANEL_HAPLOTYPES)]]
        calls = np.where(calls < 0, haplotypes.major[common, None], calls).astype(np.int16)
        sites = sites[common]
        excerpt = Haplotypes.from_calls(np.repeat(calls, 2, axis=1), sites.num_alleles)
        target = target[np.flatnonzero(np.isin(target.sites.positions, sites.positions) | (target.sites.spans > 1))]
        target = target if self.is_drawn is None else with_one_read(self.is_drawn, target)
        links = self.panel.match(contig, target.sites, sites).links
        likelihoods = likelihoods_in_panel(target, self.store.shallow, links, sites, excerpt)
        carriers = (calls != excerpt.major[:, None]).astype(np.float32)
        # Two more haplotypes, spread evenly over the pairs of alleles, keep any pair from being impossible.
        together = (carriers @ carriers.T + 0.5 + 0.5 * np.eye(len(calls), dtype=np.float32)) / (calls.shape[1] + 2)
        return _CommonSites(sites.positions, together, likelihoods)


def _by_sample(sites: _CommonSites) -> Float64:
    samples, _, log_odds = _pairs(sites, _FOR_SAMPLES)
    frequencies = sites.together.diagonal()[:, None]
    is_read = is_informative(sites.likelihoods)
    carries = sites.likelihoods[..., 2] < sites.likelihoods[..., 0]
    differences = np.sum(np.abs(carries - frequencies) * is_read, axis=0)
    if_native = np.sum(2 * frequencies * (1 - frequencies) * is_read, axis=0)
    return np.array([np.bincount(samples, log_odds, is_read.shape[1]), differences, if_native])


def _pairs(sites: _CommonSites, hypotheses: tuple[float, float]) -> tuple[Int64, Int64, Float64]:
    """Pair each site that a sample has reads of with a later one. Return the samples, the sites and the log odds."""
    samples, rows = np.nonzero(is_informative(sites.likelihoods).T)
    places = samples << 40 | sites.positions[rows]
    frequencies = sites.together.diagonal()
    spreads = frequencies * (1 - frequencies)
    linkage = (sites.together - np.outer(frequencies, frequencies)) ** 2 / np.outer(spreads, spreads)
    candidates = (np.searchsorted(places, places + _LEAST_GAP)[:, None] + np.arange(_NEIGHBOURS)).clip(
        max=len(rows) - 1
    )
    is_later = (samples[candidates] == samples[:, None]) & (places[candidates] >= places[:, None] + _LEAST_GAP)
    best = np.argmax(linkage[rows[:, None], rows[candidates]] * is_later, axis=1)
    paired = np.flatnonzero(is_later[:, 0])
    partners = rows[candidates[paired, best[paired]]]
    samples = samples[paired]
    rows = rows[paired]

    both = sites.together[rows, partners]
    left = frequencies[rows] - both
    right = frequencies[partners] - both
    shares = {(0, 0): 1 - left - right - both, (1, 0): left, (0, 1): right, (1, 1): both}
    first, second = (_CHANCES[sites.likelihoods[chosen, samples]].T for chosen in (rows, partners))
    if_one = sum(share * first[2 * a] * second[2 * b] for (a, b), share in shares.items())
    if_two = sum(
        share * other * first[a + c] * second[b + d]
        for (a, b), share in shares.items()
        for (c, d), other in shares.items()
    )
    apart = 1 - _chances_of_one_molecule(sites)[samples]
    two, one = (if_one + apart * (1 - chance) * (if_two - if_one) for chance in hypotheses)
    return samples, rows, np.log(two / one, dtype=np.float64)


def _chances_of_one_molecule(sites: _CommonSites) -> Float64:
    """A long read covers both sites of a pair. Each sample shows that by how much its covered sites go together."""
    is_read = is_informative(sites.likelihoods)
    later = np.searchsorted(sites.positions, sites.positions + _LEAST_GAP).clip(max=len(is_read) - 1)
    covered = is_read.mean(axis=0)
    covered_later = np.sum(is_read & is_read[later], axis=0) / is_read.sum(axis=0).clip(1)
    gains = (covered_later - covered).clip(0)
    return np.asarray(gains / (1.02 - covered))
