"""Sum up an imputation's quality by minor allele frequency."""

from itertools import pairwise

import numpy as np

from csdtools.data.arrays import Bool, Float32
from csdtools.data.quality import FrequencyBin, ImputationQuality
from csdtools.methods.quality.counting import share

_EDGES = 0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5


def bin_by_frequency(quality: ImputationQuality) -> list[FrequencyBin]:
    """Variants that do not vary in the study have no r², and are left out. So are bins without variants."""
    minor = np.minimum(quality.frequency, 1 - quality.frequency)
    bins = []
    for lowest, highest in pairwise(_EDGES):
        inside = (minor > lowest) & (minor <= highest)
        r2 = quality.r2[inside & ~quality.typed & np.isfinite(quality.r2)]
        er2 = quality.er2[inside & quality.typed & np.isfinite(quality.er2)]
        if len(r2) or len(er2):
            imputed = len(r2), _mean(r2), _mean(r2 >= 0.3), _mean(r2 >= 0.8)
            bins.append(FrequencyBin(lowest, highest, *imputed, len(er2), _mean(er2)))
    return bins


def _mean(values: Float32 | Bool) -> float:
    return float(share(values.sum(dtype=np.float64), len(values)))
