"""Impute window after window, fitting the model on the way."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Self

import numpy as np

from csdtools._core.hmm import dosages
from csdtools.base.runtime import Advance, Runtime
from csdtools.data.arrays import Bool, Float32, Float64, Int64, UInt8, UInt32
from csdtools.data.haplotypes import MISSING, Haplotypes
from csdtools.methods.impute.calibration import RareAlleleCalibration, row_classes
from csdtools.methods.impute.copying import ImputationRates, WindowHmm
from csdtools.methods.impute.fitting import fit_rates
from csdtools.methods.impute.markers import WindowMarkers
from csdtools.methods.impute.spool import Spool, SpooledBatch
from csdtools.model.chain import UNKNOWN

# A first window may be a poor sample, so rates are fitted again in one with this many times its typed sites.
_REFIT_AT = 3
_FEW_SITES = 200
_CALIBRATION_WINDOWS = 4  # The calibration learns from this many windows after each fit.
_LEAST_HELD_OUT = 96
_MOST_HELD_OUT = 1024
# A window spends this many haplotypes x markers x slots on calibration, or up to twice as many for a large target.
_CALIBRATION_STATES = 24_000_000
_MOST_FOR_ER2 = 512  # More haplotypes than about this would add time, and little precision.
_SUMMED_AT_ONCE = 16  # So few haplotypes can be summed in bytes and in float32.
_MOMENTS = 5
_SPOOLED_AT_ONCE = 1024


class RowProbabilities:
    """The chance that each haplotype carries each row of the panel."""

    def __init__(self, starts: Int64, entries: UInt32, leave_one_out: Float64 | None = None) -> None:
        """Each haplotype has an ascending list of the rows that it may carry, as row * 256 + hundredths."""
        lists = np.split(entries, starts[1:-1])
        self.batches = [Spool().add(range(len(lists)), lists)] if len(entries) else []
        # If it was asked for, [row, moment] sums 1, x, y, y² and xy over the haplotypes that are called at a row.
        # Here x is 1 if the call is the row's allele, and y is the probability of that when the call is hidden.
        self.leave_one_out = leave_one_out

    @classmethod
    def of(cls, lists: Sequence[UInt32], leave_one_out: Float64 | None) -> Self:
        return cls.of_batches([Spool().add(range(len(lists)), lists)] if lists else [], leave_one_out)

    @classmethod
    def of_batches(cls, batches: list[SpooledBatch], leave_one_out: Float64 | None) -> Self:
        probabilities = cls(np.zeros(1, np.int64), np.empty(0, np.uint32), leave_one_out)
        probabilities.batches = batches
        return probabilities

    @property
    def empirical_r2(self) -> Float64 | None:
        """Each row's ER2: the squared correlation between its calls and what is imputed when they are hidden.

        It is NaN where the row gave no evidence or its calls are all alike, and zero where the dosages are all alike.
        """
        if self.leave_one_out is None:
            return None
        count, calls, imputed, squares, products = self.leave_one_out.T
        call_spread = count * calls - calls**2
        dosage_spread = count * squares - imputed**2
        spreads = call_spread * np.maximum(dosage_spread, 1e-9 * count**2)
        covariance = count * products - calls * imputed
        return np.asarray(np.divide(covariance**2, spreads, out=np.full(len(count), np.nan), where=call_spread > 0))


class Imputer:
    def __init__(self, runtime: Runtime, leave_one_out: bool = False) -> None:
        self._leave_one_out = leave_one_out
        self.fits: list[ImputationRates] = []
        self._runtime = runtime
        self._fitted_sites = -1
        self._calibration = RareAlleleCalibration()
        self._windows_to_learn = 0

    def start_chromosome(self) -> None:
        """Each chromosome is fitted afresh, unless it has too few typed sites to do better than the last."""
        self._fitted_sites = -1 if self._fitted_sites < _FEW_SITES else _FEW_SITES // _REFIT_AT

    def impute(
        self,
        markers: WindowMarkers,
        panel: Haplotypes,
        site_cms: Float64,
        typed_sites: Int64,
        wanted: Bool,
        advance: Advance,
    ) -> RowProbabilities:
        """Impute the `wanted` haplotypes at the panel's sites, and tell `advance` as each is done."""
        refit = len(typed_sites) > _REFIT_AT * self._fitted_sites
        if refit:
            self._fitted_sites = len(typed_sites)
            self._calibration = RareAlleleCalibration()
            self._windows_to_learn = _CALIBRATION_WINDOWS
        held_out = np.empty(0, np.int64)
        if self._windows_to_learn:
            rng = np.random.default_rng(self._runtime.seed)
            held_out = rng.permutation(np.flatnonzero(panel.present))[:_MOST_HELD_OUT]
        hmm = WindowHmm(markers, panel, site_cms, held_out, self._runtime.workers)
        if self._windows_to_learn:
            self._windows_to_learn -= 1
            untyped_rows = ~np.isin(panel.row_sites, typed_sites, kind="table") & (panel.row_alleles != MISSING)
            if refit:
                self.fits.append(fit_rates(hmm, untyped_rows))
            affordable = _CALIBRATION_STATES // (len(markers) * self.fits[-1].slots)
            count = max(affordable, 2 * min(affordable, len(wanted)), _LEAST_HELD_OUT)
            self._calibration.learn(hmm, self.fits[-1], count, untyped_rows)

        classes = row_classes(panel)
        queries = np.flatnonzero(wanted).tolist()
        sums = np.zeros((_MOMENTS, len(markers)))

        def results_of(query: int, collector: dosages.EvidenceCollector) -> UInt32:
            return collector.probabilities(classes, self._calibration.factors, self._calibration.lifts)

        step = len(queries) // _MOST_FOR_ER2 + 1
        tested = {query for query in queries if self._leave_one_out and query // 2 % step == 0}
        results = hmm.evidence_and_hidden(self.fits[-1], queries, results_of, tested)

        def lists() -> Iterator[tuple[int, UInt32]]:
            for batch in batched(zip(queries, results, strict=True), _SUMMED_AT_ONCE, strict=False):
                yield from ((query, entries) for query, (entries, _) in batch)
                if hidden := {query: chances for query, (_, chances) in batch if chances is not None}:
                    alleles = np.array([hmm.alleles_of(query) for query in hidden])
                    _add_moments(sums, alleles, np.array(list(hidden.values())))
                advance(len(batch))

        spool = Spool()
        to_spool = batched(lists(), _SPOOLED_AT_ONCE, strict=False)
        batches = list(self._runtime.workers.map(lambda batch: spool.add(*zip(*batch, strict=True)), to_spool))
        if not self._leave_one_out:
            return RowProbabilities.of_batches(batches, None)
        by_row = np.zeros((len(panel.carrier_counts), _MOMENTS))
        in_core = markers.core_rows >= 0
        by_row[markers.core_rows[in_core]] = sums.T[in_core]
        return RowProbabilities.of_batches(batches, by_row)


def _add_moments(sums: Float64, alleles: UInt8, hidden: Float32) -> None:
    """Add some [haplotype, marker] to the sums that RowProbabilities.leave_one_out describes."""
    called = alleles != UNKNOWN
    carried = alleles == 1
    imputed = hidden * called
    sums[0] += called.sum(axis=0, dtype=np.uint8)
    sums[1] += carried.sum(axis=0, dtype=np.uint8)
    for total, term in zip(sums[2:], (imputed, imputed * imputed, imputed * carried), strict=True):
        total += term.sum(axis=0)
