"""Hotspots: stretches whose rate stands far above that around them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Bool, Int64
from csdtools.methods.recombination.calibration import Calibration, scales
from csdtools.methods.recombination.estimator import RawMap

FOLD = 5  # times the background, as is customary
REAL_FOLD, LEAST_SUPPORT = 2, 0.8


class Hotspot(NamedTuple):
    start: int
    end: int
    rate: float  # the mean
    background: float  # the geometric mean of the rates around
    support: float  # the probability that the true rate at its peak is over REAL_FOLD times the background


def find_hotspots(knots: Int64, observed: Bool, raw: RawMap, calibration: Calibration) -> Iterator[Hotspot]:
    rates, short = calibration.rates(raw), scales(raw.middle)[1]
    background = np.exp(scales(np.log(rates))[0])
    edges = np.flatnonzero(np.diff((rates >= FOLD * background) & observed, prepend=False, append=False))
    for first, end in edges.reshape(-1, 2).tolist():
        peak = first + int(rates[first:end].argmax())
        support = calibration.chance_above(short[peak], raw.spread[peak], REAL_FOLD * background[peak] / rates[peak])
        if support >= LEAST_SUPPORT:
            rate = float(np.average(rates[first:end], weights=np.diff(knots[first : end + 1])))
            yield Hotspot(int(knots[first]), int(knots[end]), rate, float(background[peak]), support)
