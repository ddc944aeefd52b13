"""Learn how often a rare allele is really shared with the donors that carry it.

A donor's allele is the target's only if the mutation is older than their common ancestor. That is likelier when
absorption is recent and when the allele has more carriers. Panel haplotypes are imputed from the rest of the panel,
and a smooth factor on the posterior is fitted to what they carry.

Some copies of a rare allele show in no likely donor, or in too few to round to a hundredth. The dosages would then sum
to too little, so what is lacking is shared among all the haplotypes that have some sign of the allele, as a lift.
If a gentle lift is not enough, the factor is scaled up a little before the lift grows further.
"""

from typing import NamedTuple, Self

import numpy as np

from csdtools._core.hmm import dosages
from csdtools.data.arrays import Bool, Float32, Float64, Int32, Int64, UInt8
from csdtools.data.haplotypes import MISSING, Haplotypes
from csdtools.data.records import CERTAIN
from csdtools.methods.impute.copying import ImputationRates, WindowHmm

_CLASS_STARTS = np.array([1, 2, 3, 4, 6, 9, 16, 32, 64, 128, 512])  # Rows are classed by their carriers.
_UNCHANGED = len(_CLASS_STARTS)  # This is the class of common rows, whose factor is one.
_KNOTS = 5, 3  # The factor has this many knots along the weight and along the age.
_CELL_COUNT = dosages.CELLS[0] * dosages.CELLS[1]
_STIFFNESS = 20.0  # This many alleles' worth of evidence holds neighbouring knots together.
_LIFT_STEPS = 32  # A lift is found to so small a part of a hundredth.
_GENTLE_LIFT = 12  # Up to so many steps, a lift does not blur the dosages.
_HIGHEST_SCALE = 1.25  # A higher scale would make too many of them confident.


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
        self.lifts: Float32 = np.zeros(_UNCHANGED + 1, np.float32)
        self._expected, self._carried = np.zeros((2, _UNCHANGED * _CELL_COUNT))
        self._true, self._written = np.zeros((2, _UNCHANGED))  # These sum the alleles and the dosages, in hundredths.
        self._gaps = np.zeros((_UNCHANGED, _LIFT_STEPS))  # So many of them would round upwards after each step of lift.

    def learn(self, hmm: WindowHmm, rates: ImputationRates, count: int, untyped_rows: Bool) -> None:
        """Add what the first `count` held-out haplotypes of a window show."""
        usable = untyped_rows & _is_rare(hmm.panel)

        def cases_of(query: int, collector: dosages.EvidenceCollector) -> _Cases:
            return _Cases.of(hmm.panel, hmm.haplotype_of(query), collector, usable)

        if not (by_haplotype := list(hmm.evidence(rates, hmm.held_out_queries(count), cases_of))):
            return
        cases = _Cases(*map(np.concatenate, zip(*by_haplotype, strict=True)))
        self._expected += np.bincount(cases.cells, cases.weights, len(self._expected))
        self._carried += np.bincount(cases.cells, cases.is_carried - cases.backgrounds, len(self._expected))
        by_class = _UNCHANGED, _CELL_COUNT
        self.factors[:_UNCHANGED] = smooth_ratio(self._carried.reshape(by_class), self._expected.reshape(by_class))

        classes = cases.cells // _CELL_COUNT
        probabilities = np.minimum(cases.weights * self.factors.ravel()[cases.cells] + cases.backgrounds, 1)
        hundredths, steps = np.divmod(((CERTAIN * probabilities + 0.5) * _LIFT_STEPS).astype(np.int32), _LIFT_STEPS)
        self._true += CERTAIN * np.bincount(cases.true_classes, minlength=_UNCHANGED)
        self._written += np.bincount(classes, hundredths, _UNCHANGED)
        gaps = classes * _LIFT_STEPS + _LIFT_STEPS - 1 - steps
        is_lifted = (hundredths < CERTAIN) & (cases.weights > dosages.LEAST_SIGN * cases.backgrounds)
        self._gaps += np.bincount(gaps, is_lifted, self._gaps.size).reshape(self._gaps.shape)
        lifts, scales = make_up_shortfall(self._true, self._written, self._gaps)
        self.lifts[:_UNCHANGED] = lifts / CERTAIN
        self.factors[:_UNCHANGED] *= scales[:, None].astype(np.float32)


class _Cases(NamedTuple):
    """The rare rows for which held-out haplotypes have evidence. Rows are classed without the haplotype's sample."""

    cells: Int64  # These count through all the classes.
    weights: Float32
    backgrounds: Float32
    is_carried: Bool
    true_classes: Int64  # These are the classes of all the rows that are carried, with evidence or without.

    @classmethod
    def of(cls, panel: Haplotypes, haplotype: int, collector: dosages.EvidenceCollector, usable: Bool) -> Self:
        rows, weights, backgrounds, cells = collector.evidence()
        kept = np.flatnonzero(usable[rows])
        rows = rows[kept]
        carried = panel.listed_for(haplotype)
        carried = carried[usable[carried]]
        partners = panel.listed_for(haplotype ^ 1)
        is_carried = panel.is_among(rows, carried)
        classes = _class_of(panel.carrier_counts[rows] - is_carried - panel.is_among(rows, partners))
        others = panel.carrier_counts[carried] - 1 - panel.is_among(carried, partners)
        class_cells = classes * _CELL_COUNT + cells[kept]
        return cls(class_cells, weights[kept], backgrounds[kept], is_carried, _class_of(others[others > 0]))


def make_up_shortfall(true: Float64, written: Float64, gaps: Float64) -> tuple[Float64, Float64]:
    """Find the lift, in hundredths, and the scale that bring each class's rounded dosages up to their true sum.

    gaps[class, i] dosages round up by one more hundredth at the ith step of lift.
    """
    gains = np.cumsum(gaps, axis=1)
    scales = np.clip((true - gains[:, _GENTLE_LIFT - 1]) / np.maximum(written, 1), 1, _HIGHEST_SCALE)
    lacking = true - scales * written + 0.5  # The half keeps rounding errors from costing a step.
    steps = np.count_nonzero(gains <= lacking[:, None], axis=1) * (gains[:, -1] > 0)
    return np.asarray(steps / _LIFT_STEPS), np.asarray(scales)


def smooth_ratio(carried: Float64, expected: Float64) -> Float64:
    """Fit carried / expected as a surface over [class, cell] that is linear between knots, and one without data."""
    by_weight, by_age = (_tents(cells, knots) for cells, knots in zip(dosages.CELLS, _KNOTS, strict=True))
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
