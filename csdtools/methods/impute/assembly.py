"""Put a window's results together as records: the panel's sites and the target's own, with calls over imputation."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from csdtools._core.bits import alleles as kernels
from csdtools.data.arrays import Float32, Int16, Int64, UInt8, offsets, ragged_range
from csdtools.data.haplotypes import MISSING, Haplotypes
from csdtools.data.markers import MarkerMap
from csdtools.data.ploidy import Ploidy
from csdtools.data.records import ImputedRecords
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import Span
from csdtools.methods.impute.imputer import RowProbabilities
from csdtools.methods.impute.reconciling import place_half_calls, settle_strand
from csdtools.qc.exclusion import SHARED_BY_SNPS, exclusive_alts, shared_carriers
from csdtools.qc.harmonise import HarmonisedCalls

_CELLS_PER_TILE = 2**22
_SITES_PER_TILE = 128, 4096  # A tile has at least the first number of sites, and at most the second.


@dataclass(frozen=True)
class ImputedSites:
    """The panel's sites, and what was imputed at them."""

    sites: Sites
    haplotypes: Haplotypes
    probabilities: RowProbabilities


@dataclass(frozen=True)
class RecordTile:
    """A run of records that is small enough to be assembled and encoded by one thread."""

    records: ImputedRecords
    probabilities: UInt8  # [row, haplotype], in hundredths
    counts: dict[str, int]


class RecordAssembler:
    def __init__(
        self,
        imputed: ImputedSites,
        target: Genotypes,
        observed: HarmonisedCalls,
        ploidy: Ploidy,
    ) -> None:
        self._imputed = imputed
        self._target = target
        self._observed = observed
        self._ploidy = ploidy
        self._doubtful = observed.strand_ambiguous
        self._panel_patterns = ploidy.between_sites(imputed.sites.positions, imputed.haplotypes.has_haploid)
        self._empirical_r2 = imputed.probabilities.empirical_r2
        self._exists = ploidy.haplotypes()
        self._shared_carriers = shared_carriers(imputed.sites.positions, imputed.haplotypes)

    def tile_spans(self, span: Span) -> list[Span]:
        both = self._imputed.sites, self._observed.extra.sites
        positions = np.sort(np.concatenate([sites.positions[sites.between(*span)] for sites in both]))
        step = int(np.clip(_CELLS_PER_TILE // self._target.calls.shape[1], *_SITES_PER_TILE))
        starts = np.unique(positions[::step]).tolist()
        return [Span(start, end - 1) for start, end in pairwise([*starts, span.last + 1])]

    def tile(self, span: Span) -> RecordTile:
        """Assemble the records in a span. Threads may call this at once."""
        observed = self._observed
        in_panel = self._imputed.sites.between(*span)
        typed = slice(*np.searchsorted(observed.typed_sites, [in_panel.start, in_panel.stop]).tolist())
        typed_count = typed.stop - typed.start
        target_only = observed.extra.sites.between(*span)
        extra = observed.extra[target_only]
        # Until they are sorted at the end, the panel's sites come first and those that only the target has follow.
        sites = Sites.join([self._imputed.sites[in_panel], extra.sites])
        panel_count = len(sites) - len(extra.sites)
        called = np.concatenate([observed.typed_sites[typed] - in_panel.start, np.arange(panel_count, len(sites))])
        origins = np.concatenate([observed.typed_origins[typed], observed.extra_origins[target_only]])
        calls = np.concatenate([observed.calls[typed], extra.calls])
        unphased = np.concatenate([observed.unphased[typed], extra.unphased])
        sources = np.full(len(sites), -1)
        sources[called] = np.arange(len(called))
        failed = observed.failed[typed]
        sources[called[:typed_count][failed]] = -1
        patterns = np.concatenate([self._panel_patterns[in_panel], np.zeros(len(extra.sites), np.int64)])
        patterns[called] = self._ploidy.pattern_of_site[origins]
        alts = MarkerMap(sites)

        table = _alt_probabilities(self._imputed, in_panel, alts.first, calls.shape[1])
        doubtful = self._doubtful[typed]
        flipped = 0

        def rows_of(source: int) -> UInt8:
            site = int(called[source])
            return table[int(alts.first[site]) : int(alts.first[site + 1])]

        for source in np.flatnonzero(doubtful | unphased[:typed_count].any(axis=1)).tolist():
            if doubtful[source]:
                flipped += settle_strand(calls[source], rows_of(source))
            place_half_calls(calls[source], unphased[source], rows_of(source))
        typed_patterns = patterns.take(called[:typed_count])
        filled = (calls[:typed_count] < 0) & self._exists.take(typed_patterns, axis=0) & ~failed[:, None]
        for source in range(typed_count):
            if (ruled_out := observed.ruled_out.get(typed.start + source)) is not None:
                rows_of(source)[ruled_out] = 0
                filled[source] &= ~ruled_out.any(axis=0)
        row_sources = sources[alts.sites]
        rows = np.flatnonzero(row_sources >= 0)
        is_imputed = alts.sites[rows] < panel_count
        kernels.overlay_calls(table, rows, alts.alleles[rows], row_sources[rows], calls, is_imputed.view(np.uint8))
        groups = self._exclusive_alts(sites, in_panel, extra)
        _keep_alts_exclusive(table, groups, alts.first, row_sources, calls)
        self._clear_absent(table, alts.first, patterns)

        labels = self._labels(sites, called, origins, observed.filters[typed] + extra.filters)
        order = np.argsort(sites.positions, kind="stable")
        records = ImputedRecords(
            positions=sites.positions[order],
            spans=sites.spans[order],
            labels=[labels[site] for site in order.tolist()] if len(extra.sites) else labels,
            alts=sites.num_alleles[order].astype(np.int64) - 1,
            first_rows=alts.first[order],
            sources=sources[order],
            patterns=patterns[order],
            ploidies=self._ploidy.patterns,
            unphased=unphased,
            info=sites[order].info if sites.info else None,
            empirical_r2=self._empirical_r2_of(alts, in_panel),
        )
        failed_count = int(np.count_nonzero(failed))
        counts = {
            "records": len(sites),
            "records_typed": typed_count - failed_count,
            "records_imputed": panel_count - typed_count + failed_count,
            "records_only_in_target": len(extra.sites),
            "missing_alleles_filled": int(np.count_nonzero(filled)),
            "strand_ambiguous_sites_set_aside": int(np.count_nonzero(doubtful)),
            "strand_ambiguous_sites_flipped": flipped,
            "records_imputed_for_failing_filter": failed_count,
            "calls_in_conflict_between_probes": int(observed.conflicts[typed].sum()),
        }
        return RecordTile(records, table, counts)

    def _empirical_r2_of(self, alts: MarkerMap, in_panel: slice) -> Float32 | None:
        if self._empirical_r2 is None:
            return None
        panel = self._imputed.haplotypes
        rows = np.flatnonzero(alts.sites < in_panel.stop - in_panel.start)
        sites = in_panel.start + alts.sites[rows]
        has_alt = panel.num_alleles[sites] > 1
        panel_rows = panel.first_row[sites] + alts.alleles[rows] - 1
        values = np.full(len(alts), np.nan, np.float32)
        values[rows[has_alt]] = self._empirical_r2[panel_rows[has_alt]]
        return values

    def _exclusive_alts(self, sites: Sites, in_panel: slice, extra: Genotypes) -> list[list[int]]:
        """The `sites` are those of the panel, and then the `extra` ones."""
        panel_count = in_panel.stop - in_panel.start
        fails = extra.failed()

        def are_exclusive(first: int, second: int, are_snps: bool) -> bool:
            if second >= panel_count:
                return are_snps and not fails[second - panel_count]
            share = self._shared_carriers.get((in_panel.start + first, in_panel.start + second), 0)
            return share <= SHARED_BY_SNPS * are_snps

        return exclusive_alts(sites, are_exclusive)

    def _clear_absent(self, table: UInt8, first_rows: Int64, patterns: Int64) -> None:
        if not self._exists.all():
            for start, end in pairwise(np.flatnonzero(np.diff(patterns, prepend=-1, append=-1))):
                table[first_rows[start] : first_rows[end]] *= self._exists[patterns[start]]

    def _labels(self, sites: Sites, called: Int64, origins: Int64, filters: list[bytes]) -> list[bytes]:
        """Add QUAL and FILTER to the labels. A typed site keeps the target's ID and FILTER, if it has them."""
        labels = [label + b"\t.\tPASS" for label in sites.labels]
        for site, origin, status in zip(called.tolist(), origins.tolist(), filters, strict=True):
            name, alleles = sites.labels[site].split(b"\t", 1)
            target_name = self._target.sites.labels[origin].split(b"\t", 1)[0]
            labels[site] = b"\t".join([name if target_name == b"." else target_name, alleles, b".", status or b"PASS"])
        return labels


def _alt_probabilities(imputed: ImputedSites, part: slice, first_rows: Int64, size: int) -> UInt8:
    """Make the table, and fill it for the panel's sites. The rows of uncalled donors are put after all the ALTs."""
    panel = imputed.haplotypes
    rows = slice(panel.first_row[part.start], panel.first_row[part.stop])
    sites = panel.row_sites[rows] - part.start
    destinations = first_rows[sites] + np.arange(rows.start, rows.stop) - panel.first_row[sites + part.start]
    uncalled = panel.row_alleles[rows] == MISSING
    destinations[uncalled] = first_rows[-1] + np.arange(np.count_nonzero(uncalled))
    table = np.zeros((first_rows[-1] + np.count_nonzero(uncalled), size), np.uint8)
    for batch in imputed.probabilities.batches:
        batch.scatter(int(rows.start), destinations, table)
    if uncalled.any():
        affected = np.flatnonzero(panel.incomplete[part][sites] & ~uncalled)
        gaps = panel.first_row[sites[affected] + part.start + 1] - 1 - rows.start
        frequencies = panel.frequencies[rows]
        among_called = frequencies[affected] / np.maximum(1 - frequencies[gaps], np.float32(1e-6))
        kernels.share_out_uncalled(table, destinations[affected], destinations[gaps], among_called)
    alt_is_major = np.flatnonzero(panel.major[part])
    starts = first_rows[alt_is_major]
    kernels.restore_commonest(
        table, starts, first_rows[alt_is_major + 1] - starts, starts + panel.major[part][alt_is_major] - 1
    )
    return table


def _keep_alts_exclusive(
    table: UInt8, groups: list[list[int]], first_rows: Int64, row_sources: Int64, calls: Int16
) -> None:
    """A haplotype has at most one ALT of a site, whether its ALTs are in one record or in several."""
    members = np.array([site for group in groups for site in group], np.int64)
    counts = first_rows[members + 1] - first_rows[members]
    starts = offsets(counts)[offsets([len(group) for group in groups])]
    rows = ragged_range(first_rows[members], counts)
    kernels.make_exclusive(table, starts, rows, row_sources[rows], calls)
