"""One row of the scores of csd-compare, which is computed by a method and drawn by io."""

from math import nan
from typing import NamedTuple


class Score(NamedTuple):
    measure: str
    group: str
    size: int
    value: float
    claimed: float = nan
    frequency: float = nan  # This is the mean minor allele frequency of the group.
