"""Simulate samples like the user's, from the coalescent with recombination and migration."""

import numpy as np

from csdtools.base.threads import Workers
from csdtools.data.arrays import Int8
from csdtools.inference.rare_variants import CallFaults
from csdtools.inference.structured.differences import expected_differences
from csdtools.inference.structured.excerpt import is_variable
from csdtools.inference.structured.sites import UNLINKED, SpacedSites
from csdtools.inference.structured.surface import BLOCKS, IslandParameters
from csdtools.model.loci import LocusLayout

FASTEST_SIMULATED = 300  # Faster migration takes long to simulate, and looks much the same.
_MOST_RHO = 150  # This limits the ρ of a whole stretch, since the cost grows faster than that does.
_MOST_RHO_BY_TIME = 2000  # This limits that ρ times the longest mean coalescence time of a pair.


def simulate_islands(
    point: IslandParameters, labels: Int8, loci: int, faults: CallFaults, workers: Workers, random: np.random.Generator
) -> SpacedSites:
    """Simulate a stretch of up to so many loci for each block. The `labels` must be in order of deme."""
    import msprime

    demes, (theta, rho) = point
    history = msprime.Demography.isolated_model(demes.sizes)
    history.migration_matrix = demes.migration / 2  # In haploid time pairs meet at rate one, and all rates are halved.
    most_rho = min(_MOST_RHO, _MOST_RHO_BY_TIME / (expected_differences(demes, 1e-9).max() / 1e-9))
    length = max(int(min(loci, most_rho / max(rho, 1e-30))), 2)
    samples = dict(enumerate(np.bincount(labels).tolist()))

    def stretch(seed: int) -> SpacedSites:
        trees = msprime.sim_ancestry(
            samples, demography=history, ploidy=1, sequence_length=length, recombination_rate=rho / 2, random_seed=seed
        )
        model = msprime.MatrixMutationModel(["0", "1"], [1, 0], [[0, 1], [1, 0]])
        trees = msprime.sim_mutations(trees, theta / 2, model=model, random_seed=seed)
        alleles = trees.genotype_matrix().astype(np.int8)
        places, alleles = faults.applied_to(trees.sites_position, alleles, length, np.random.default_rng(seed))
        kept = is_variable(alleles)
        positions = np.concatenate([[-1], places[kept], [length]]).astype(np.int64)
        return SpacedSites.of(LocusLayout(True), positions, np.pad(alleles[kept], ((1, 1), (0, 0))))

    return SpacedSites.join(list(workers.map(stretch, random.integers(1, 2**31, BLOCKS).tolist())))


def cut_like(simulated: SpacedSites, real: SpacedSites) -> SpacedSites:
    """Cut the simulated stretches as short as the real scaffolds, since lost linkage biases the rates."""
    step = len(real.loci) // np.count_nonzero(real.distances >= UNLINKED)
    if step * BLOCKS * 2 > len(simulated.loci):
        return simulated
    return simulated._replace(distances=np.where(np.arange(len(simulated.loci)) % step, simulated.distances, UNLINKED))
