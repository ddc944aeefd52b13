"""A statistic of the real data, beside what a fitted model gives."""

from typing import NamedTuple

from csdtools.data.arrays import Float64


class Comparison(NamedTuple):
    """One statistic, as a curve. `disagreement` is empty unless the difference would change the answer."""

    name: str
    axes: tuple[str, str]  # These say what the places and the values are.
    places: Float64
    real: Float64
    simulated: Float64  # [simulation, place]
    disagreement: str
