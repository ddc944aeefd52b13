"""Learn how often a rare allele is really shared with the donors that carry it.

A donor's allele is the target's only if the mutation is older than their common ancestor. That is likelier when
absorption is recent and when the allele has more carriers. Panel haplotypes are imputed from the rest of the panel,
and a smooth factor on the posterior is fitted to what they carry.
"""

import numpy as np

from csdtools._core.hmm.dosages import CELLS, EvidenceCollector
from csdtools.data.arrays import Bool, Float32, Float64, Int32, Int64, UInt8
from csdtools.data.haplotypes import MISSING, Haplotypes
from csdtools.methods.impute.copying import ImputationRates, WindowHmm

_CLASS_STARTS = np.array([1, 2, 3, 4, 6, 9, 16, 32, 64, 128, 512])  # Rows are classed by their carriers.
_UNCHANGED = len(_CLASS_STARTS)  # This is the class of common rows, whose factor is one.
_KNOTS = 5, 3  # The factor has this many knots along the weight and along the age.
_CELL_COUNT = CELLS[0] * CELLS[1]
_STIFFNESS = 20.0  # This many alleles' worth of evidence holds neighbouring knots together.


def _class_of(carriers: Int32 | Int64) -> Int64:
    return np.searchsorted(_CLASS_STARTS[1:], carriers, side="right")


def _is_rare(panel: Haplotypes) -> Bool:
    return np.asarray(panel.is_sparse & (panel.row_alleles != MISSING))


def row_classes(panel: Haplotypes) -> UInt8:
    return np.where(_is_rare(panel), _class_of(panel.carrier_counts), _UNCHANGED).astype(np.uint8)


class RareAlleleCalibration:
    """The factors that have been learnt so far, under one set of rates."""

    def __init__(self) -> None:
        self.factors: Float32 = np.ones((_UNCHANGED + 1, _CELL_COUNT), np.float32)  # [class, cell of weight by age]
        self._expected, self._carried = np.zeros((2, _UNCHANGED * _CELL_COUNT))

    def learn(self, hmm: WindowHmm, rates: ImputationRates, count: int, untyped_rows: Bool) -> None:
        """Add what the first `count` held-out haplotypes of a window show."""
        panel = hmm.panel
        usable = untyped_rows & _is_rare(panel)

        def cases(query: int, collector: EvidenceCollector) -> tuple[Int64, Float32, Float32]:
            rows, weights, backgrounds, cells = collector.evidence()
            kept = np.flatnonzero(usable[rows])
            rows = rows[kept]
            haplotype = hmm.haplotype_of(query)
            is_carried = panel.is_among(rows, panel.listed_for(haplotype))
            partner_carries = panel.is_among(rows, panel.listed_for(haplotype ^ 1))
            classes = _class_of(panel.carrier_counts[rows] - is_carried - partner_carries)
            outcomes = np.asarray(is_carried - backgrounds[kept])
            return np.asarray(classes * _CELL_COUNT + cells[kept]), weights[kept], outcomes

        for cells, weights, outcomes in hmm.evidence(rates, hmm.held_out_queries(count), cases):
            self._expected += np.bincount(cells, weights, len(self._expected))
            self._carried += np.bincount(cells, outcomes, len(self._expected))
        by_class = _UNCHANGED, _CELL_COUNT
        self.factors[:_UNCHANGED] = smooth_ratio(self._carried.reshape(by_class), self._expected.reshape(by_class))


def smooth_ratio(carried: Float64, expected: Float64) -> Float64:
    """Fit carried / expected as a surface over [class, cell] that is linear between knots, and one without data."""
    by_weight, by_age = (_tents(cells, knots) for cells, knots in zip(CELLS, _KNOTS, strict=True))
    basis = np.kron(by_weight, by_age)
    knots = np.arange(len(carried) * basis.shape[1]).reshape(len(carried), *_KNOTS)
    system = np.zeros((knots.size, knots.size))
    for class_knots, weights in zip(knots.reshape(len(carried), -1), expected, strict=True):
        system[np.ix_(class_knots, class_knots)] = basis.T @ (basis * weights[:, None])
    for axis in range(knots.ndim):
        lower = np.delete(knots, -1, axis).ravel()
        upper = np.delete(knots, 0, axis).ravel()
        for rows, columns, sign in (lower, lower, 1), (upper, upper, 1), (lower, upper, -1), (upper, lower, -1):
            system[rows, columns] += sign * _STIFFNESS
    system[knots[-1], knots[-1]] += _STIFFNESS  # Beyond the last class the factor is one.
    excess = np.linalg.solve(system, ((carried - expected) @ basis).ravel()).reshape(len(carried), -1)
    return np.asarray(np.maximum(1 + excess @ basis.T, 0))


def _tents(cells: int, knots: int) -> Float64:
    """Return the weights, as [cell, knot], that interpolate from evenly spaced knots to the cells' centres."""
    places = (np.arange(cells) + 0.5) / cells * (knots - 1)
    return np.asarray(np.maximum(1 - np.abs(places[:, None] - np.arange(knots)), 0))
