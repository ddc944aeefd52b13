"""The deme to which each sample belongs."""

from typing import NamedTuple

from csdtools.data.arrays import Float64, Int8

NO_DEME = -1


class DemeMembership(NamedTuple):
    names: list[str]  # They are in order of first mention.
    demes: Int8  # Each sample has a number among the names, or NO_DEME.
    sizes: Float64
