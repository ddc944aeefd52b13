"""Samples from the coalescent, by the two methods of thesis 4.1.1. Haplotypes are [site, haplotype]."""

import msprime
import numpy as np

SWAP = msprime.MatrixMutationModel(["0", "1"], [0.5, 0.5], [[0, 1], [1, 0]])


def trees(size, loci, theta, rho, seed):
    """In haploid time with a size of one, pairs coalesce at rate one, and rates are half of θ and ρ."""
    ancestry = msprime.sim_ancestry(size, ploidy=1, sequence_length=loci, recombination_rate=rho / 2, random_seed=seed)
    return msprime.sim_mutations(ancestry, theta / 2, model=SWAP, random_seed=seed)


def polymorphic(simulated):
    haplotypes = simulated.genotype_matrix().astype(np.int8)
    varies = np.ptp(haplotypes, axis=1) > 0
    return haplotypes[varies], simulated.sites_position.astype(int)[varies]


def every_locus(size, loci, theta, rho, seed):
    """M1. The two alleles are symmetric, so it does not matter which is called 0."""
    haplotypes, (own, positions) = np.zeros((loci, size), np.int8), polymorphic(trees(size, loci, theta, rho, seed))
    haplotypes[positions] = own
    return haplotypes, np.arange(loci)


def central_sites(size, sites, theta, rho, seed):
    """M2."""
    length = int(3 * (sites + 10) / (theta * np.sum(1 / np.arange(1, size))))
    while len((found := polymorphic(trees(size, length, theta, rho, seed)))[1]) < 2 * sites:
        length *= 2
    start = (len(found[1]) - sites) // 2
    return found[0][start : start + sites], found[1][start : start + sites]
