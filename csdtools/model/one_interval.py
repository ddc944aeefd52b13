"""The CSD with a single interval of absorption time, which phasing uses.

Averaged over the time, a haplotype keeps its donor across a scaled recombination rate r with probability 1 / (1 + r).
The kernels in _core/hmm/chains.pxd compute this inline, and the tests hold them to the definition here.
"""

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.model.times import TimeGrid

_ONE_INTERVAL = TimeGrid(np.zeros(1))


def recombination_probability(rates: Float64) -> Float64:
    """Return the probability that the donor is drawn anew, for each scaled rate between two loci."""
    return _ONE_INTERVAL.jumps(rates)[..., 0, 0]
