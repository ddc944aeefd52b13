"""Put a window's results together as records: the panel's sites and the target's own, with calls over imputation."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from csdtools._core.bits import alleles as kernels
from csdtools.data.arrays import Bool, Int16, Int64, UInt8, offsets, ragged_range
from csdtools.data.haplotypes import MISSING, Haplotypes
from csdtools.data.ploidy import Ploidy
from csdtools.data.records import ImputedRecords
from csdtools.data.sites import Genotypes, Sites
from csdtools.methods.impute.imputer import RowProbabilities
from csdtools.methods.impute.reconciling import place_half_calls, settle_strand
from csdtools.qc.harmonise import HarmonisedCalls
from csdtools.qc.matching import exclusive_alts

_CELLS_PER_TILE = 2**22
_SITES_PER_TILE = 256, 4096  # the least and the most


@dataclass(frozen=True)
class Imputed:
    """The panel's sites, and what was imputed at them."""

    sites: Sites
    haplotypes: Haplotypes
    probabilities: RowProbabilities


@dataclass(frozen=True)
class Tile:
    records: ImputedRecords
    probabilities: UInt8  # [row, haplotype], in hundredths
    counts: dict[str, int]


class Assembly:
    def __init__(
        self, imputed: Imputed, target: Genotypes, observed: HarmonisedCalls, ploidy: Ploidy, doubt_strand: bool
    ) -> None:
        self._imputed, self._target, self._observed, self._ploidy = imputed, target, observed, ploidy
        self._doubtful = observed.strand_ambiguous & doubt_strand
        self._panel_patterns = ploidy.between_sites(imputed.sites.positions, imputed.haplotypes.has_haploid)
        self._exists = ploidy.haplotypes()

    def cuts(self, first: int, last: int) -> list[tuple[int, int]]:
        """Ranges of positions, each small enough for one tile."""
        both = self._imputed.sites, self._observed.extra.sites
        positions = np.sort(np.concatenate([sites.positions[sites.between(first, last)] for sites in both]))
        step = int(np.clip(_CELLS_PER_TILE // self._target.calls.shape[1], *_SITES_PER_TILE))
        starts = list(dict.fromkeys(positions[::step].tolist()))
        return [(start, end - 1) for start, end in pairwise([*starts, last + 1])]

    def tile(self, span: tuple[int, int]) -> Tile:
        """The records in a range of positions. Threads may call this at once."""
        observed, part = self._observed, self._imputed.sites.between(*span)
        typed = slice(*np.searchsorted(observed.typed_sites, [part.start, part.stop]).tolist())
        own = observed.extra.sites.between(*span)
        extra = observed.extra[own]
        # Until they are sorted at the end, the panel's sites come first and the target's own follow.
        sites = Sites.join([self._imputed.sites[part], extra.sites])
        panel_count = len(sites) - len(extra.sites)
        called = np.concatenate([observed.typed_sites[typed] - part.start, np.arange(panel_count, len(sites))])
        origins = np.concatenate([observed.typed_origins[typed], observed.extra_origins[own]])
        calls = np.concatenate([observed.calls[typed], extra.calls])
        unphased = np.concatenate([observed.unphased[typed], extra.unphased])
        sources = np.full(len(sites), -1)
        sources[called] = np.arange(len(called))
        patterns = np.concatenate([self._panel_patterns[part], np.zeros(len(extra.sites), np.int64)])
        patterns[called] = self._ploidy.pattern_of_site[origins]
        alts = sites.num_alleles.astype(np.int64) - 1
        first_rows = offsets(np.maximum(alts, 1))

        table = _alt_probabilities(self._imputed, part, first_rows, calls.shape[1])
        typed_count = typed.stop - typed.start
        turned = 0

        def rows_of(source: int) -> UInt8:
            site = int(called[source])
            return table[int(first_rows[site]) : int(first_rows[site + 1])]

        for source in np.flatnonzero(self._doubtful[typed] | unphased[:typed_count].any(axis=1)).tolist():
            rows = rows_of(source)
            turned += bool(self._doubtful[typed][source]) and settle_strand(calls[source], rows)
            place_half_calls(calls[source], unphased[source], rows)
        typed_patterns = patterns.take(called[:typed_count])
        filled = (calls[:typed_count] < 0) & self._exists.take(typed_patterns, axis=0)
        for source in range(typed_count):
            if (ruled_out := observed.ruled_out.get(typed.start + source)) is not None:
                rows_of(source)[ruled_out] = 0
                filled[source] &= ~ruled_out.any(axis=0)
        _overlay(table, first_rows, called, calls, called < panel_count)
        _keep_alts_exclusive(table, sites, first_rows, sources, calls)
        self._clear_absent(table, first_rows, patterns)

        labels = self._labels(sites, called, origins, observed.filters[typed] + extra.filters)
        order = np.argsort(sites.positions, kind="stable")
        if len(extra.sites):
            labels = [labels[site] for site in order.tolist()]
        records = ImputedRecords(
            *(sites.positions[order], sites.spans[order], labels, alts[order], first_rows[order]),
            *(sources[order], patterns[order], self._ploidy.patterns, unphased),
        )
        counts = {
            "records": len(sites),
            "records_typed": typed_count,
            "records_imputed": panel_count - typed_count,
            "records_only_in_target": len(extra.sites),
            "missing_alleles_filled": int(np.count_nonzero(filled)),
            "strand_ambiguous_sites_set_aside": int(np.count_nonzero(self._doubtful[typed])),
            "strand_ambiguous_sites_flipped": turned,
        }
        return Tile(records, table, counts)

    def _clear_absent(self, table: UInt8, first_rows: Int64, patterns: Int64) -> None:
        if not self._exists.all():
            for start, end in pairwise(np.flatnonzero(np.diff(patterns, prepend=-1, append=-1))):
                table[first_rows[start] : first_rows[end]] *= self._exists[patterns[start]]

    def _labels(self, sites: Sites, called: Int64, origins: Int64, filters: list[bytes]) -> list[bytes]:
        """With QUAL and FILTER. A typed site keeps the target's ID and FILTER, if it has them."""
        labels = [label + b"\t.\tPASS" for label in sites.labels]
        for site, origin, status in zip(called.tolist(), origins.tolist(), filters, strict=True):
            name, alleles = sites.labels[site].split(b"\t", 1)
            own_name = self._target.sites.labels[origin].split(b"\t", 1)[0]
            labels[site] = b"\t".join([name if own_name == b"." else own_name, alleles, b".", status or b"PASS"])
        return labels


def _alt_probabilities(imputed: Imputed, part: slice, first_rows: Int64, size: int) -> UInt8:
    """The table, filled for the panel's sites. The rows of uncalled donors lie beyond its end, for the time being."""
    panel = imputed.haplotypes
    rows = slice(panel.first_row[part.start], panel.first_row[part.stop])
    sites = panel.row_sites[rows] - part.start
    destinations = first_rows[sites] + np.arange(rows.start, rows.stop) - panel.first_row[sites + part.start]
    uncalled = panel.row_alleles[rows] == MISSING
    destinations[uncalled] = first_rows[-1] + np.arange(np.count_nonzero(uncalled))
    table = np.zeros((first_rows[-1] + np.count_nonzero(uncalled), size), np.uint8)
    kernels.scatter(imputed.probabilities.starts, imputed.probabilities.entries, rows.start, destinations, table)
    if uncalled.any():
        affected = np.flatnonzero(panel.incomplete[part][sites] & ~uncalled)
        gaps = panel.first_row[sites[affected] + part.start + 1] - 1 - rows.start
        frequencies = panel.frequencies[rows]
        among_called = frequencies[affected] / np.maximum(1 - frequencies[gaps], np.float32(1e-6))
        kernels.share_out_uncalled(table, destinations[affected], destinations[gaps], among_called)
    turned = np.flatnonzero(panel.major[part])
    starts = first_rows[turned]
    kernels.restore_commonest(table, starts, first_rows[turned + 1] - starts, starts + panel.major[part][turned] - 1)
    return table


def _overlay(table: UInt8, first_rows: Int64, called: Int64, calls: Int16, imputed: Bool) -> None:
    counts = first_rows[called + 1] - first_rows[called]
    sources = np.repeat(np.arange(len(called)), counts)
    alleles = ragged_range(np.ones_like(counts), counts).astype(np.int16)
    rows = ragged_range(first_rows[called], counts)
    kernels.overlay_calls(table, rows, alleles, sources, calls, imputed[sources].view(np.uint8))


def _keep_alts_exclusive(table: UInt8, sites: Sites, first_rows: Int64, sources: Int64, calls: Int16) -> None:
    """A haplotype has one ALT of a site, be they in one record or several."""
    groups = exclusive_alts(sites)
    members = np.array([site for group in groups for site in group], np.int64)
    counts = first_rows[members + 1] - first_rows[members]
    starts = offsets(counts)[offsets([len(group) for group in groups])]
    kernels.make_exclusive(
        table, starts, ragged_range(first_rows[members], counts), np.repeat(sources[members], counts), calls
    )
