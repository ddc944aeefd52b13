"""Turn what callers give into the arrays that the methods take, or say what is wrong with it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csdtools.base.choices import HIGHEST_RATE, LOWEST_THETA
from csdtools.data.arrays import Float64, Int8, Int64
from csdtools.data.intervals import IntervalSet
from csdtools.data.spans import LAST_POSITION
from csdtools.inference.csd.terms import ScaledRates


def as_alleles(values: ArrayLike) -> NDArray[Any]:
    """Whatever a masked array hides is taken to be missing."""
    return (
        np.where(values.mask, np.int8(-1), values.data) if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    )


def whole_numbers(values: ArrayLike, name: str) -> Int64:
    given = np.asarray(values)
    if given.dtype.kind not in "iuf" or not np.all(np.isfinite(given)) or np.any(given != np.round(given)):
        raise ValueError(f"{name} must be whole numbers")
    return given.astype(np.int64)


def as_positions(values: ArrayLike, name: str = "positions") -> Int64:
    positions = whole_numbers(values, name)
    if positions.ndim != 1 or not len(positions) or np.any(np.diff(positions) <= 0):
        raise ValueError(f"{name} must be a list that rises, with no repeats")
    if positions[0] < 0 or positions[-1] > LAST_POSITION:
        raise ValueError(f"{name} must lie from 0 to {LAST_POSITION:,}")
    return positions


def as_amounts(values: ArrayLike, name: str, count: int) -> Float64:
    amounts = np.asarray(values, np.float64)
    if amounts.shape != (count,) or not np.all(np.isfinite(amounts) & (amounts >= 0)):
        raise ValueError(f"{name} must be {count:,} numbers, and none negative")
    return amounts


def as_intervals(values: ArrayLike, name: str) -> IntervalSet:
    edges = whole_numbers(values, name)
    if edges.size and (edges.ndim != 2 or edges.shape[1] != 2 or np.any(edges[:, 0] > edges[:, 1])):
        raise ValueError(f"{name} must be a list of (start, end)")
    return IntervalSet.covering(*edges.reshape(-1, 2).T)


def as_haplotypes(values: ArrayLike, name: str, sites: int, alleles: int) -> Int8:
    given = as_alleles(values)
    if given.ndim != 2 or len(given) != sites or not given.size:
        raise ValueError(f"{name} must be [site, haplotype] with {sites:,} sites, and not {list(given.shape)}")
    if given.dtype.kind not in "biu":
        given = whole_numbers(given, name)
    if given.min() < -1 or given.max() >= alleles:
        raise ValueError(f"{name} must hold alleles from 0 to {alleles - 1}, or -1 for missing")
    return np.ascontiguousarray(given, np.int8)


def as_genotypes(values: ArrayLike, sites: int, alleles: int) -> Int8:
    """Check [site, sample, 2], and return it as [site, haplotype]."""
    given = as_alleles(values)
    if given.ndim != 3 or given.shape[::2] != (sites, 2):
        raise ValueError(f"genotypes must be [site, sample, 2] with {sites:,} sites, and not {list(given.shape)}")
    return as_haplotypes(given.reshape(sites, -1), "genotypes", sites, alleles)


def as_grid(theta: ArrayLike, rho: ArrayLike) -> tuple[list[ScaledRates], tuple[int, ...]]:
    thetas, rhos = np.broadcast_arrays(np.asarray(theta, np.float64), np.asarray(rho, np.float64))
    if not thetas.size or not np.all(
        (thetas >= LOWEST_THETA) & (rhos >= 0) & (np.maximum(thetas, rhos) <= HIGHEST_RATE)
    ):
        raise ValueError(f"theta must lie from {LOWEST_THETA:g} to {HIGHEST_RATE:g}, and rho from 0 to as much")
    return list(map(ScaledRates, thetas.ravel().tolist(), rhos.ravel().tolist(), strict=True)), thetas.shape
