"""Samples like the user's, from the coalescent with recombination and migration."""

import numpy as np

from csdtools.base.threads import Workers
from csdtools.data.arrays import Int8
from csdtools.inference.structured.excerpt import SpacedSites, join, sites_of, varies
from csdtools.inference.structured.surface import BLOCKS, IslandParameters
from csdtools.methods.migration.differences import expected
from csdtools.model.loci import LocusLayout

FASTEST = 300  # migration; a faster one takes long, and looks much the same
# ρ times the loci of one stretch, and that times the longest mean time of a pair. The cost grows faster than they do.
_LONGEST, _DEEPEST = 150, 2000


def simulate(
    point: IslandParameters, labels: Int8, loci: int, workers: Workers, random: np.random.Generator
) -> SpacedSites:
    """One stretch for each block, of up to so many loci. The `labels` rise."""
    import msprime

    (theta, rho), demes = point.rates, point.demes
    history = msprime.Demography.isolated_model(demes.sizes)
    history.migration_matrix = demes.migration / 2  # haploid time: pairs meet at rate one, and rates are halved
    reach = min(_LONGEST, _DEEPEST / (expected(demes, 1e-9).max() / 1e-9))
    length, swap = max(int(min(loci, reach / max(rho, 1e-30))), 2), [[0, 1], [1, 0]]
    samples = dict(enumerate(np.bincount(labels).tolist()))

    def stretch(seed: int) -> SpacedSites:
        trees = msprime.sim_ancestry(
            samples, demography=history, ploidy=1, sequence_length=length, recombination_rate=rho / 2, random_seed=seed
        )
        model = msprime.MatrixMutationModel(["0", "1"], [1, 0], swap)
        trees = msprime.sim_mutations(trees, theta / 2, model=model, random_seed=seed)
        alleles, positions = trees.genotype_matrix().astype(np.int8), trees.sites_position.astype(np.int64)
        kept, ends = varies(alleles), np.zeros((1, len(labels)), np.int8)
        positions = np.concatenate([[-1], positions[kept], [length]])
        return sites_of(LocusLayout(True), positions, np.vstack([ends, alleles[kept], ends]), None)

    return join(list(workers.map(stretch, random.integers(1, 2**31, BLOCKS).tolist())))
