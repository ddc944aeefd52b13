"""The arguments that put samples in demes."""

from collections.abc import Mapping, Sequence

import numpy as np

from csdtools.api.study import study_of
from csdtools.api.variants import Variants
from csdtools.base.choices import LOWEST_THETA, MOST_FITTED_DEMES
from csdtools.base.runtime import Runtime
from csdtools.data.contigs import name_some
from csdtools.data.demes import NO_DEME, DemeMembership
from csdtools.data.genetic_map import GeneticMaps
from csdtools.inference.structured.sites import StructuredStudy
from csdtools.methods.phase.in_place import phase_study
from csdtools.qc.linked import Coverage, LinkedStudy

type SampleDemes = Mapping[str, str | int | None] | Sequence[str | int | None]


def membership_of(
    samples: list[str],
    demes: SampleDemes,
    sizes: Mapping[str, float] | None,
    limits: tuple[int, int] = (2, MOST_FITTED_DEMES),
) -> DemeMembership:
    """Demes are numbered in the order in which they are first named, as in a table."""
    if not isinstance(demes, Mapping):
        if isinstance(demes, str) or len(demes) != len(samples):
            raise ValueError(f"demes must be a dictionary, or a list with a deme for each of {len(samples):,} samples")
        demes = dict(zip(samples, demes, strict=True))
    known = set(samples)
    # A data frame has NaN where a sample has no deme.
    named = {str(sample): str(deme) for sample, deme in demes.items() if deme is not None and deme == deme}
    names = list(dict.fromkeys(deme for sample, deme in named.items() if sample in known))
    fewest, most = limits
    if not fewest <= len(names) <= most:
        raise ValueError(f"demes must put {name_some(samples)} in {fewest} to {most} demes, not {len(names)}")
    numbers = np.array([names.index(named[sample]) if sample in named else NO_DEME for sample in samples], np.int8)
    if sizes is None:
        return DemeMembership(names, numbers, np.ones(len(names)))
    by_name = {str(name): size for name, size in sizes.items()} if isinstance(sizes, Mapping) else {}
    relative = np.array([by_name.get(name, np.nan) for name in names], np.float64)
    if not (np.all(np.isfinite(relative) & (relative > 0)) and relative.max() <= 1e4 * relative.min()):
        raise ValueError(f"sizes must map each of {name_some(names)} to a size, within 10,000 times of the others")
    return DemeMembership(names, numbers, relative)


def structured_study(
    variants: Variants,
    membership: DemeMembership,
    maps: GeneticMaps | None,
    coverage: Coverage,
    theta: float | None,
    rho: float | None,
    runtime: Runtime,
    phasing: bool = True,
) -> StructuredStudy:
    if not (theta is None or LOWEST_THETA <= theta <= 1) or not (rho is None or 0 <= rho <= 10):
        raise ValueError(f"theta must lie from {LOWEST_THETA:g} to 1, and rho from 0 to 10")
    study = study_of(variants, runtime, maps=maps)
    if phasing:
        phase_study(study, runtime)
    return StructuredStudy(LinkedStudy(study, coverage, runtime.summary), membership, theta, rho)
