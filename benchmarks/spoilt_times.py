"""Score coalescence times on calls as pipelines leave them, and on populations with unusual histories.

The times are those of the pairs within 20 samples or, with --panel, those at which a panel absorbs 10 other samples.
"""

import argparse
import pickle
import time
from dataclasses import dataclass, field, replace

import datasets
import msprime
import numpy as np
from running import CACHE, print_row

from csdtools.api import Variants, tmrca

MU = 1.25e-8
LENGTH = 2_000_000
TARGETS = 10


def constant():
    return msprime.Demography.isolated_model([10_000])


def crash():
    history = msprime.Demography.isolated_model([200])
    history.add_population_parameters_change(60, initial_size=20_000)
    return history


def introgression():
    history = msprime.Demography.isolated_model([10_000] * 3)
    history.add_mass_migration(500, source=0, dest=1, proportion=0.1)
    history.add_population_split(250_000, derived=[0, 1], ancestral=2)
    return history


def split():
    """The targets come from the second population, which left the panel's 2,000 generations ago."""
    history = msprime.Demography.isolated_model([10_000] * 3)
    history.add_population_split(2_000, derived=[0, 1], ancestral=2)
    return history


@dataclass(frozen=True)
class Scenario:
    history: object = field(default=constant)
    wrong: float = 0  # This share of the alleles is wrong at the sites that vary.
    false_heterozygotes: float = 0  # A sample has so many per base.
    least_frequency: float = 0
    missing: float = 0
    scaffold: int = LENGTH


SCENARIOS = {
    "clean": Scenario(),
    "european": Scenario(datasets.european),
    "crash": Scenario(crash),
    "introgression": Scenario(introgression),
    "split": Scenario(split),
    "wrong": Scenario(wrong=0.005),
    "false-heterozygotes": Scenario(false_heterozygotes=1e-5),
    "filtered": Scenario(least_frequency=0.05),
    "scaffolds": Scenario(scaffold=10_000),
    "everything": Scenario(wrong=0.005, least_frequency=0.05, missing=0.1, scaffold=50_000),
}


def simulated(history, samples, seed):
    """The last samples are the targets. The genealogy is kept for the next run."""
    path = CACHE / f"times-{history.__name__}-{samples}-{seed}.pickle"
    if not path.exists():
        counts = {0: samples - TARGETS, 1: TARGETS} if history is split else {0: samples}
        options = {"sequence_length": LENGTH, "recombination_rate": 1e-8, "random_seed": seed}
        trees = msprime.sim_ancestry(counts, demography=history(), **options)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(msprime.sim_mutations(trees, MU, model="binary", random_seed=seed)))
    return pickle.loads(path.read_bytes())


def spoilt(trees, scenario, random):
    """Return the positions, and the alleles as [site, haplotype]."""
    positions = trees.sites_position.astype(int) + 1
    alleles = trees.genotype_matrix().astype(np.int8)
    size = alleles.shape[1]
    alleles ^= random.random(alleles.shape) < scenario.wrong
    false = np.setdiff1d(random.integers(1, LENGTH, int(scenario.false_heterozygotes * LENGTH * size / 2)), positions)
    places = np.searchsorted(positions, false)
    alleles = np.insert(alleles, places, np.arange(size) == random.integers(size, size=(len(false), 1)), axis=0)
    positions = np.insert(positions, places, false)
    is_kept = np.abs(alleles.mean(axis=1) - 0.5) <= 0.5 - scenario.least_frequency
    alleles[(random.random((len(alleles), size // 2)) < scenario.missing).repeat(2, axis=1)] = -1
    return positions[is_kept], alleles[is_kept]


def on_scaffolds(positions, alleles, length):
    numbers = (positions - 1) // length
    parts = [
        Variants(alleles[numbers == number], positions[numbers == number] - number * length, chromosome=str(number))
        for number in np.unique(numbers)
    ]
    contigs = {name: contig for part in parts for name, contig in part.source.contigs.items()}
    return Variants.of(replace(parts[0].source, contigs=contigs))


def time_to_panel(tree, node, panel_size):
    while min(tree.samples(node)) >= panel_size:
        node = tree.parent(node)
    return tree.time(node)


def score(scenario, seed, panel_samples):
    """Return estimate / truth, the r² of the logs, the coverage of the intervals, and the CPU seconds."""
    trees = simulated(scenario.history, panel_samples + TARGETS if panel_samples else 20, seed)
    positions, alleles = spoilt(trees, scenario, np.random.default_rng(seed))
    size = 2 * panel_samples
    target = on_scaffolds(positions, alleles[:, size:], scenario.scaffold)
    reference = on_scaffolds(positions, alleles[:, :size], scenario.scaffold) if size else None
    start = time.process_time()
    result = tmrca(target, reference=reference, mutation_rate=MU, data="sequence")
    seconds = time.process_time() - start
    truth = []
    tree = trees.first()
    for position in (result.positions + scenario.scaffold * result.chromosomes.astype(int)).tolist():
        tree.seek(position - 1)
        if size:
            truth.append([time_to_panel(tree, node, size) for node in range(size, trees.num_samples)])
        else:
            truth.append([tree.tmrca(*pair) for pair in result.pairs.tolist()])
    logs = np.log([result.tmrca, truth]).reshape(2, -1)
    coverage = np.mean((result.lower <= truth) & (truth <= result.upper))
    return np.exp(np.mean(logs[0] - logs[1])), np.corrcoef(logs)[0, 1] ** 2, coverage, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", default="11,12,13,14,15", help="the scores are means over these seeds")
    parser.add_argument("--panel", type=int, default=0, metavar="SAMPLES")
    parser.add_argument("scenarios", nargs="*", default=SCENARIOS)
    options = parser.parse_args()
    print_row("scenario", "estimate / truth", "r²", "coverage", "CPU s")
    for name in options.scenarios:
        scores = [score(SCENARIOS[name], int(seed), options.panel) for seed in options.seeds.split(",")]
        print_row(name, *(f"{value:.2f}" for value in np.mean(scores, axis=0)))


if __name__ == "__main__":
    main()
