"""Effective sizes through time, with any splits and migration between demes."""

from numpy.typing import ArrayLike

from csdtools.api.demes import SampleDemes, membership_of, structured_study
from csdtools.api.study import Bases, DataName, coverage_of, maps_of, running, study_of
from csdtools.api.variants import Variants, as_variants
from csdtools.data.genetic_map import GeneticMaps
from csdtools.methods.demography.estimator import SizeSettings, estimate_sizes
from csdtools.methods.demography.populations import PopulationHistory, history_of_demes
from csdtools.qc.linked import sequenced


def demography(
    variants: Variants | ArrayLike,
    positions: ArrayLike | None = None,
    *,
    mutation_rate: float,
    demes: SampleDemes | None = None,
    genetic_map: GeneticMaps | None = None,
    centimorgans: ArrayLike | None = None,
    data: DataName | None = None,
    mask: Bases | None = None,
    callable_bases: Bases | None = None,
    seed: int = 1,
    threads: int = 1,
) -> PopulationHistory:
    """Estimate the effective size through time from sequence data, as csd-demography does. Phase is not needed.

    `mutation_rate` is per base and generation. `demes` maps the names of samples to their demes, or lists a deme for
    each sample. A `genetic_map`, or the `centimorgans` of each site, sharpens the recent past.
    """
    if not 1e-13 <= mutation_rate <= 1e-2:
        raise ValueError("mutation_rate must lie from 1e-13 to 0.01")
    variants = as_variants(variants, positions)
    membership = None if demes is None else membership_of(variants.samples, demes, None)
    maps = maps_of(variants, genetic_map, centimorgans)
    coverage = coverage_of(variants, data, mask, callable_bases)
    settings = SizeSettings(mutation_rate, has_map=maps is not None)
    with running(threads, seed) as runtime:
        if membership:
            study = structured_study(variants, membership, maps, coverage, None, None, runtime, phasing=False)
            return history_of_demes(study, settings, runtime)
        linked = sequenced(study_of(variants, runtime, maps=maps), coverage, runtime.summary, "sizes")
        return PopulationHistory([estimate_sizes(linked, settings, runtime)], mutation_rate)
