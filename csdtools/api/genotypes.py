"""Phasing and imputation. All rates are fitted from the data. Without `centimorgans`, 1 cM/Mb is assumed."""

import numpy as np
from numpy.typing import ArrayLike

from csdtools.api.checks import as_alleles, as_genotypes, as_haplotypes, as_positions
from csdtools.base.choices import DEFAULT_PASSES, MOST_PASSES
from csdtools.data.array_source import ArraySource, unnamed_sites
from csdtools.data.arrays import Float32, Int8, Int16, Int64
from csdtools.data.genetic_map import ONE_CM_PER_MB, ContigMap
from csdtools.pipelines.in_memory import impute_arrays, phase_arrays

_ALLELES = 127


def phase(
    genotypes: ArrayLike,
    positions: ArrayLike,
    *,
    reference: ArrayLike | None = None,
    centimorgans: ArrayLike | None = None,
    passes: int = DEFAULT_PASSES,
    threads: int = 1,
    seed: int = 1,
) -> Int8:
    """The genotypes in phase, with missing calls filled. `reference` has haplotypes at the same sites."""
    places = as_positions(positions)
    calls = as_genotypes(genotypes, len(places), _ALLELES)
    if not 1 <= passes <= MOST_PASSES:
        raise ValueError(f"there may be from 1 to {MOST_PASSES} passes")
    donors = None if reference is None else as_haplotypes(reference, "the reference", len(places), _ALLELES)
    counts = _num_alleles(calls) if donors is None else np.maximum(_num_alleles(calls), _num_alleles(donors))
    sites = unnamed_sites(places, counts)
    panel = None if donors is None else ArraySource("the reference", sites, donors, is_phased=True)
    target = ArraySource("the genotypes", sites, calls, is_phased=False)
    return phase_arrays(target, panel, _map(places, centimorgans), passes, threads, seed).reshape(len(places), -1, 2)


def impute(
    target: ArrayLike,
    target_positions: ArrayLike,
    reference: ArrayLike,
    positions: ArrayLike,
    *,
    centimorgans: ArrayLike | None = None,
    threads: int = 1,
    seed: int = 1,
) -> Float32:
    """At each of the reference's sites, each haplotype's probability of an allele other than 0, to two decimals.

    The target is haplotypes, or genotypes that are phased first, at some of the reference's positions. The result is
    shaped likewise. `centimorgans` are those of the reference's sites.
    """
    places, typed, given = (
        as_positions(positions),
        as_positions(target_positions, "target_positions"),
        as_alleles(target),
    )
    donors, is_phased = as_haplotypes(reference, "the reference", len(places), _ALLELES), given.ndim != 3
    calls = (
        as_haplotypes(given, "the target", len(typed), _ALLELES)
        if is_phased
        else as_genotypes(given, len(typed), _ALLELES)
    )
    if not np.isin(typed, places).all():
        raise ValueError(f"the reference has no site at {typed[~np.isin(typed, places)][0]}, one of target_positions")
    counts, shared = _num_alleles(donors), np.searchsorted(places, typed)
    counts[shared] = np.maximum(counts[shared], _num_alleles(calls))
    source = ArraySource("the target", unnamed_sites(typed, counts[shared]), calls, is_phased)
    panel = ArraySource("the reference", unnamed_sites(places, counts), donors, is_phased=True)
    found = impute_arrays(source, panel, places, _map(places, centimorgans), threads, seed)
    return found[:, : calls.shape[1]].reshape(len(places), *given.shape[1:])


def _num_alleles(haplotypes: Int8) -> Int16:
    return np.asarray(np.maximum(haplotypes.max(axis=1), 1) + 1, np.int16)


def _map(positions: Int64, centimorgans: ArrayLike | None) -> ContigMap:
    if centimorgans is None:
        return ONE_CM_PER_MB
    values = np.asarray(centimorgans, np.float64)
    if values.shape != positions.shape or not np.all(np.isfinite(values)) or np.any(np.diff(values) < 0):
        raise ValueError("centimorgans must have a value for each position, and never fall")
    return ContigMap(positions.astype(np.float64), values) if len(values) > 1 else ONE_CM_PER_MB
