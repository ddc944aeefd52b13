"""Impute window after window, fitting the model on the way."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from csdtools.base.threads import Workers
from csdtools.data.arrays import Bool, Float64, Int64, UInt32, offsets
from csdtools.data.haplotypes import MISSING, Haplotypes
from csdtools.methods.impute.calibration import Calibration, row_classes
from csdtools.methods.impute.copying import Copying, ImputationRates
from csdtools.methods.impute.fitting import fit_rates
from csdtools.methods.impute.markers import Markers

_REFIT_AT = 3  # times the typed sites of the window that was last fitted: a first window may be a poor sample
_FEW_SITES = 200
_LESSONS = 4  # windows from which a fit's calibration learns
_HELD_OUT = 96, 1024  # the least and the most
_CALIBRATION_STATES = 24_000_000  # haplotypes x markers x slots to spend on calibration in a window


@dataclass(frozen=True)
class RowProbabilities:
    """For each haplotype, the panel's rows that it may carry: row * 256 + hundredths, ascending."""

    starts: Int64
    entries: UInt32


class Imputer:
    def __init__(self, workers: Workers, seed: int) -> None:
        self.fits: list[ImputationRates] = []
        self._workers, self._seed = workers, seed
        self._fitted_sites, self._calibration, self._windows_to_learn = -1, Calibration(), 0

    def start_contig(self) -> None:
        """Each contig is fitted afresh, unless it is a scaffold with too few typed sites to do better than the last."""
        self._fitted_sites = -1 if self._fitted_sites < _FEW_SITES else _FEW_SITES // _REFIT_AT

    def impute(
        self,
        markers: Markers,
        panel: Haplotypes,
        site_cms: Float64,
        typed_sites: Int64,
        wanted: Bool,
        advance: Callable[[int], None],
    ) -> RowProbabilities:
        """Impute the `wanted` haplotypes at the panel's sites, and tell `advance` as each is done."""
        refit = len(typed_sites) > _REFIT_AT * self._fitted_sites
        if refit:
            self._fitted_sites, self._calibration, self._windows_to_learn = len(typed_sites), Calibration(), _LESSONS
        held_out = np.empty(0, np.int64)
        if self._windows_to_learn:
            held_out = np.random.default_rng(self._seed).permutation(np.flatnonzero(panel.present))[: _HELD_OUT[1]]
        copying = Copying(markers, panel, site_cms, held_out, self._workers)
        if self._windows_to_learn:
            self._windows_to_learn -= 1
            untyped_rows = ~np.isin(panel.row_sites, typed_sites, kind="table") & (panel.row_alleles != MISSING)
            if refit:
                self.fits.append(fit_rates(copying, untyped_rows))
            count = max(_CALIBRATION_STATES // (len(markers) * self.fits[-1].slots), _HELD_OUT[0])
            self._calibration.learn(copying, self.fits[-1], count, untyped_rows)

        classes, factors = row_classes(panel), self._calibration.factors
        lists = [np.empty(0, np.uint32)] * len(wanted)
        queries = np.flatnonzero(wanted).tolist()
        results = copying.evidence(self.fits[-1], queries, lambda _, copier: copier.probabilities(classes, factors))
        for query, entries in zip(queries, results, strict=True):
            lists[query] = entries
            advance(1)
        return RowProbabilities(offsets([len(entries) for entries in lists]), np.concatenate(lists))
