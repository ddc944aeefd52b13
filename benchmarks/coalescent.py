"""Simulate samples from the coalescent (thesis, section 4.1.1). Haplotypes are indexed as [site, haplotype]."""

import msprime
import numpy as np

# There are two alleles, and every mutation turns one into the other.
SWAP = msprime.MatrixMutationModel(["0", "1"], [0.5, 0.5], [[0, 1], [1, 0]])


def trees(size, loci, theta, rho, seed):
    """Simulate a tree sequence of `size` haplotypes, with its mutations.

    In a haploid population of size one, a pair coalesces at rate one, so msprime's rates are half of θ and ρ.
    """
    ancestry = msprime.sim_ancestry(size, ploidy=1, sequence_length=loci, recombination_rate=rho / 2, random_seed=seed)
    return msprime.sim_mutations(ancestry, theta / 2, model=SWAP, random_seed=seed)


def polymorphic(simulated):
    """Return the haplotypes of a tree sequence at the sites that vary, and the positions of those sites."""
    haplotypes = simulated.genotype_matrix().astype(np.int8)
    varies = np.ptp(haplotypes, axis=1) > 0
    return haplotypes[varies], simulated.sites_position.astype(int)[varies]


def every_locus(size, loci, theta, rho, seed):
    """Keep every locus, whether it varies or not (the thesis's method M1).

    The two alleles are symmetric, so a locus that does not vary can always be given allele 0.
    """
    varying, positions = polymorphic(trees(size, loci, theta, rho, seed))
    haplotypes = np.zeros((loci, size), np.int8)
    haplotypes[positions] = varying
    return haplotypes, np.arange(loci)


def central_sites(size, sites, theta, rho, seed):
    """Simulate a longer region, and keep the polymorphic sites in its middle (the thesis's method M2)."""
    length = int(3 * (sites + 10) / (theta * np.sum(1 / np.arange(1, size))))
    while True:
        haplotypes, positions = polymorphic(trees(size, length, theta, rho, seed))
        if len(positions) >= 2 * sites:
            start = (len(positions) - sites) // 2
            return haplotypes[start : start + sites], positions[start : start + sites]
        length *= 2
