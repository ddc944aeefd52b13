"""Simulate samples like the user's, from the coalescent with recombination and migration."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from csdtools.base.threads import Workers
from csdtools.data.arrays import Float64, Int8
from csdtools.inference.csd.terms import ScaledRates
from csdtools.inference.rare_variants import CallFaults
from csdtools.inference.structured.differences import expected_differences
from csdtools.inference.structured.excerpt import is_variable
from csdtools.inference.structured.sites import UNLINKED, SpacedSites
from csdtools.inference.structured.surface import BLOCKS, IslandParameters
from csdtools.model.joint_spectrum import SplitModels
from csdtools.model.loci import LocusLayout

if TYPE_CHECKING:
    import msprime

FASTEST_SIMULATED = 300  # Faster migration takes long to simulate, and looks much the same.
_MOST_RHO = 150  # This limits the ρ of a whole stretch, since the cost grows faster than that does.
_MOST_RHO_BY_TIME = 2000  # This limits that ρ times the longest mean coalescence time of a pair.


class Simulator(NamedTuple):
    """The `history` is in haploid time, in which pairs in a deme of size one meet at rate one."""

    history: msprime.Demography
    rates: ScaledRates
    longest_time: float  # No pair of demes has a longer mean coalescence time.

    @classmethod
    def of_islands(cls, point: IslandParameters) -> Simulator:
        import msprime

        history = msprime.Demography.isolated_model(point.demes.sizes)
        history.migration_matrix = point.demes.migration / 2
        return cls(history, point.rates, expected_differences(point.demes, 1e-9).max() / 1e-9)

    def stretches(
        self, labels: Int8, loci: int, faults: CallFaults, seeds: list[int], workers: Workers
    ) -> list[SpacedSites]:
        """Simulate a stretch of up to so many loci for each seed. The `labels` must be in order of deme."""
        import msprime

        theta, rho = self.rates
        most_rho = min(_MOST_RHO, _MOST_RHO_BY_TIME / self.longest_time)
        length = max(int(min(loci, most_rho / max(rho, 1e-30))), 2)
        samples = dict(enumerate(np.bincount(labels).tolist()))
        genome = {"sequence_length": length, "recombination_rate": rho / 2}

        def stretch(seed: int) -> SpacedSites:
            trees = msprime.sim_ancestry(samples, demography=self.history, ploidy=1, random_seed=seed, **genome)
            model = msprime.MatrixMutationModel(["0", "1"], [1, 0], [[0, 1], [1, 0]])
            trees = msprime.sim_mutations(trees, theta / 2, model=model, random_seed=seed)
            alleles = trees.genotype_matrix().astype(np.int8)
            places, alleles = faults.applied_to(trees.sites_position, alleles, length, np.random.default_rng(seed))
            kept = is_variable(alleles)
            positions = np.concatenate([[-1], places[kept], [length]]).astype(np.int64)
            return SpacedSites.of(LocusLayout(True), positions, np.pad(alleles[kept], ((1, 1), (0, 0))))

        return list(workers.map(stretch, seeds))


def simulate_islands(
    point: IslandParameters, labels: Int8, loci: int, faults: CallFaults, workers: Workers, random: np.random.Generator
) -> list[SpacedSites]:
    """Simulate a stretch for each block."""
    seeds = random.integers(1, 2**31, BLOCKS).tolist()
    return Simulator.of_islands(point).stretches(labels, loci, faults, seeds, workers)


def as_demography(model: SplitModels, names: list[str], generations: float, ploidy: int) -> msprime.Demography:
    """Give the first model to msprime. Its unit of time is so many `generations`, and a split may be infinite."""
    import msprime

    history = msprime.Demography()
    sizes = model.sizes[0] * generations / ploidy
    numbers: dict[int, int] = {}  # These are msprime's numbers for the populations.
    older: list[int] = []
    for populations, (start,), (end,), (migration,) in model.stages():
        if np.isinf(start):
            break
        time = start * generations
        for population in (each for each in populations if each not in numbers):
            name = names[population] if population < len(names) else f"ancestor_{len(numbers) - len(names)}"
            size = sizes[population, np.searchsorted(model.epochs, start, side="right") - 1]
            numbers[population] = history.add_population(name=name, initial_size=size).id
        if older:
            derived = [numbers[each] for each in older if each not in populations]
            history.add_population_split(time, derived=derived, ancestral=numbers[populations[-1]])
        _add_migration(history, [numbers[each] for each in populations], migration / generations, time)
        for epoch in np.flatnonzero((model.epochs > start) & (model.epochs <= end)).tolist():
            for population in (each for each in populations if sizes[each, epoch] != sizes[each, epoch - 1]):
                change = {"population": numbers[population], "initial_size": sizes[population, epoch]}
                history.add_population_parameters_change(model.epochs[epoch] * generations, **change)
        older = populations
    return history


def _add_migration(history: msprime.Demography, populations: list[int], rates: Float64, time: float) -> None:
    for source, destination in zip(*np.nonzero(rates), strict=True):
        ends = {"source": populations[source], "dest": populations[destination]}
        if time:
            history.add_migration_rate_change(time, rate=rates[source, destination], **ends)
        else:
            history.set_migration_rate(rate=rates[source, destination], **ends)


def cut_like(simulated: SpacedSites, real: SpacedSites) -> SpacedSites:
    """Cut the simulated stretches as short as the real scaffolds, since lost linkage biases the rates."""
    step = len(real.loci) // np.count_nonzero(real.distances >= UNLINKED)
    if step * BLOCKS * 2 > len(simulated.loci):
        return simulated
    return simulated._replace(distances=np.where(np.arange(len(simulated.loci)) % step, simulated.distances, UNLINKED))
