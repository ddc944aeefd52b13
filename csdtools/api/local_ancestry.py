"""Local ancestry."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csdtools.api.checks import whole_numbers
from csdtools.api.demes import SampleDemes, membership_of, structured_study
from csdtools.api.study import Bases, DataName, coverage_of, maps_of, running
from csdtools.api.variants import Variants, as_variants
from csdtools.data.arrays import Float32, Int64
from csdtools.data.genetic_map import GeneticMaps
from csdtools.methods.ancestry.posterior import infer_ancestry


@dataclass(frozen=True)
class LocalAncestry:
    """`probabilities` is [position, haplotype, deme]. It is NaN where a haplotype has no calls, as on a male's chrX.

    Sample i has the haplotypes 2i and 2i + 1, and each position has its chromosome in `chromosomes`.
    """

    demes: list[str]
    samples: list[str]
    chromosomes: NDArray[np.str_]
    positions: Int64
    probabilities: Float32


def ancestry(
    variants: Variants | ArrayLike,
    positions: ArrayLike | None = None,
    *,
    demes: SampleDemes,
    step: int = 10_000,
    theta: float | None = None,
    rho: float | None = None,
    sizes: Mapping[str, float] | None = None,
    genetic_map: GeneticMaps | None = None,
    centimorgans: ArrayLike | None = None,
    data: DataName | None = None,
    mask: Bases | None = None,
    callable_bases: Bases | None = None,
    seed: int = 1,
    threads: int = 1,
) -> LocalAncestry:
    """Give each haplotype's probability of each deme at each multiple of `step`, as `--report ancestry` does.

    A sample whose deme is None, or that the mapping lacks, is taken to be admixed: it copies from all the samples that
    have demes, and nobody copies it. Array data will do. The other arguments are those of `migration`.
    """
    if whole_numbers(step, "step") < 1:
        raise ValueError("step must be at least 1")
    variants = as_variants(variants, positions)
    membership = membership_of(variants.samples, demes, sizes)
    maps = maps_of(variants, genetic_map, centimorgans)
    coverage = coverage_of(variants, data, mask, callable_bases)
    with running(threads, seed) as runtime:
        study = structured_study(variants, membership, maps, coverage, theta, rho, runtime)
        blocks = list(infer_ancestry(study, int(step), runtime))
    lengths = [len(block.positions) for block in blocks]
    probabilities = np.full((sum(lengths), 2 * len(variants.samples), len(membership.names)), np.nan, np.float32)
    for block, rows in zip(blocks, np.split(probabilities, np.cumsum(lengths)[:-1]), strict=True):
        rows[:, block.haplotypes] = block.probabilities
    chromosomes = np.repeat([block.contig for block in blocks], lengths)
    places = np.concatenate([block.positions for block in blocks])
    return LocalAncestry(membership.names, variants.samples, chromosomes, places, probabilities)
