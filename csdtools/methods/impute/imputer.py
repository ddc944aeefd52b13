"""Impute window after window, fitting the model on the way."""

from dataclasses import dataclass

import numpy as np

from csdtools.base.runtime import Advance, Runtime
from csdtools.data.arrays import Bool, Float64, Int64, UInt32, offsets
from csdtools.data.haplotypes import MISSING, Haplotypes
from csdtools.methods.impute.calibration import RareAlleleCalibration, row_classes
from csdtools.methods.impute.copying import ImputationRates, WindowHmm
from csdtools.methods.impute.fitting import fit_rates
from csdtools.methods.impute.markers import WindowMarkers

# A first window may be a poor sample, so rates are fitted again in one with this many times its typed sites.
_REFIT_AT = 3
_FEW_SITES = 200
_CALIBRATION_WINDOWS = 4  # The calibration learns from this many windows after each fit.
_LEAST_HELD_OUT = 96
_MOST_HELD_OUT = 1024
_CALIBRATION_STATES = 24_000_000  # A window spends this many haplotypes x markers x slots on calibration.


@dataclass(frozen=True)
class RowProbabilities:
    """Each haplotype has an ascending list of the panel's rows that it may carry, as row * 256 + hundredths."""

    starts: Int64
    entries: UInt32


class Imputer:
    def __init__(self, runtime: Runtime) -> None:
        self.fits: list[ImputationRates] = []
        self._runtime = runtime
        self._fitted_sites = -1
        self._calibration = RareAlleleCalibration()
        self._windows_to_learn = 0

    def start_contig(self) -> None:
        """Each contig is fitted afresh, unless it is a scaffold with too few typed sites to do better than the last."""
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
            count = max(_CALIBRATION_STATES // (len(markers) * self.fits[-1].slots), _LEAST_HELD_OUT)
            self._calibration.learn(hmm, self.fits[-1], count, untyped_rows)

        classes = row_classes(panel)
        factors = self._calibration.factors
        lists = [np.empty(0, np.uint32)] * len(wanted)
        queries = np.flatnonzero(wanted).tolist()
        results = hmm.evidence(self.fits[-1], queries, lambda _, collector: collector.probabilities(classes, factors))
        for query, entries in zip(queries, results, strict=True):
            lists[query] = entries
            advance(1)
        return RowProbabilities(offsets([len(entries) for entries in lists]), np.concatenate(lists))
