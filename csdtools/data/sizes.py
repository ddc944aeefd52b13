"""The effective size of a population through time."""

from dataclasses import dataclass

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.data.comparison import Comparison


@dataclass(frozen=True)
class PopulationSizes:
    """Each epoch lasts from its `start` to its `end`, in generations before the present. The last has no end.

    `size` is the diploid effective size, with a 95% interval from `lower` to `upper`. `fitted` has `theta` and `rho`
    per base, and any `inbreeding`, `frequency_filter`, `false_singletons` and `miscalls` that were allowed for.
    """

    name: str
    start: Float64
    size: Float64
    lower: Float64
    upper: Float64
    fitted: dict[str, float]
    comparisons: list[Comparison]  # These show how well the history explains the sample.

    @property
    def end(self) -> Float64:
        return np.append(self.start[1:], np.inf)
