"""Three populations on an array, and haplotypes that are pieced together from theirs."""

from functools import cache

import msprime
import numpy as np

LENGTH = 4_000_000
REFERENCE = 15  # Each population has this many reference samples, and 12 more from which the mixtures are made.


@cache
def populations():
    """Return the positions, and the alleles as [site, population, haplotype]."""
    history = msprime.Demography.isolated_model([3_000] * 4)
    history.add_population_split(1_500, derived=[0, 1, 2], ancestral=3)
    samples = dict.fromkeys(range(3), REFERENCE + 12)
    options = {"demography": history, "sequence_length": LENGTH, "recombination_rate": 2e-8, "random_seed": 1}
    trees = msprime.sim_mutations(msprime.sim_ancestry(samples, **options), 4e-9, model="binary", random_seed=1)
    alleles = trees.genotype_matrix().astype(np.int8)
    common = np.abs(alleles.mean(axis=1) - 0.5) < 0.45
    return trees.sites_position[common].astype(int) + 1, alleles[common].reshape(common.sum(), 3, -1)


def reference(sizes=(REFERENCE, REFERENCE)):
    """Return [site, haplotype], and the deme of each sample."""
    _, alleles = populations()
    haplotypes = np.hstack([alleles[:, deme, : 2 * size] for deme, size in enumerate(sizes)])
    return haplotypes, [name for name, size in zip("ABC", sizes, strict=False) for _ in range(size)]


def mixture(proportions=(0.5, 0.5), generations=30):
    """Return the alleles and the sources of 12 samples, as [site, haplotype]. The map is 2 cM/Mb."""
    positions, alleles = populations()
    random = np.random.default_rng(2)
    sources = np.empty((len(positions), 24), int)
    for column in sources.T:
        breaks = np.sort(random.uniform(0, LENGTH, random.poisson(generations * LENGTH * 2e-8)))
        column[:] = random.choice(len(proportions), len(breaks) + 1, p=proportions)[np.searchsorted(breaks, positions)]
    return np.take_along_axis(alleles[..., -24:], sources[:, None], axis=1)[:, 0], sources
