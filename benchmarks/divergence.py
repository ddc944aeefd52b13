"""The default fit of csd-migration against msprime: python benchmarks/divergence.py [--seeds A-B] [HISTORY[:FAULT] ...]

A row has the geometric mean of estimate / truth and its spread in logs, for the rates that are not zero and for the
splits. It then has how often their intervals hold, in how many pairs gene flow is called for, the refusals, and the CPU
seconds of a run. With --method, the island model is fitted to 10 haplotypes of each deme.
"""

import argparse
import time
from dataclasses import dataclass, field
from itertools import permutations

import msprime
import numpy as np
from running import CACHE

from csdtools.api import migration, read_vcf
from csdtools.api.variants import Variants

MU = 1.25e-8
LENGTH = 5_000_000
STRETCH = 1_000_000  # Unlinked stretches of this length are quick to simulate.
SAMPLES = 10
COHORT = 60  # A filter sees this many samples of each deme.


@dataclass(frozen=True)
class History:
    sizes: dict
    rates: dict = field(default_factory=dict)  # "AB" has 4Ne·m from A to B, backward in time.
    splits: tuple = ()  # Each has a time, the two populations, their ancestor and its size.
    changes: tuple = ()  # Each has a time, a population, its size then, and its rate of growth.

    def demography(self):
        history = msprime.Demography()
        for name, size in self.sizes.items():
            history.add_population(name=name, initial_size=size)
        for generations, derived, ancestor, size in self.splits:
            history.add_population(name=ancestor, initial_size=size)
            history.add_population_split(generations, derived=list(derived), ancestral=ancestor)
        for pair, rate in self.rates.items():
            history.set_migration_rate(*pair, rate / (4 * sum(self.sizes.values())))
        for generations, name, size, growth in self.changes:
            history.add_population_parameters_change(
                generations, population=name, initial_size=size, growth_rate=growth
            )
        history.sort_events()
        return history

    def split(self, pair):
        for generations, derived, ancestor, _ in self.splits:
            pair = {ancestor if name in derived else name for name in pair}
            if len(pair) == 1:
                return generations
        return np.inf


def islands(count, rate):
    names = "ABCDEFGH"[:count]
    return History(dict.fromkeys(names, 10_000 / count), {a + b: rate for a, b in permutations(names, 2)})


TWO = {"A": 10_000, "B": 10_000}
THREE = TWO | {"C": 10_000}
SPLIT = ((4000, "AB", "Z", 10_000),)
TREE = ((2000, "AB", "Y", 10_000), (6000, "YC", "Z", 10_000))
HISTORIES = {
    "unequal": History({"A": 18_000, "B": 2000}, {"AB": 5, "BA": 5}),
    "one-way": History(TWO, {"AB": 5}),
    "split": History(TWO, splits=SPLIT),
    "recent": History(TWO, splits=((500, "AB", "Z", 10_000),)),
    "ancient": History(TWO, splits=((60_000, "AB", "Z", 20_000),)),
    "split-flow": History(TWO, {"AB": 4, "BA": 1}, ((10_000, "AB", "Z", 10_000),)),
    "growth": History(TWO, {}, SPLIT, ((0, "A", 100_000, 0.001), (0, "B", 50_000, 0), (500, "B", 8000, 0))),
    "bottleneck": History(TWO, {}, SPLIT, ((1000, "B", 1000, 0), (1600, "B", 10_000, 0), (8000, "Z", 25_000, 0))),
    "slow": islands(2, 0.1),
    "islands": islands(2, 1),
    "fast": islands(2, 10),
    "tree": History(THREE, splits=TREE),
    "chain": History(dict.fromkeys("ABC", 4000), {"AB": 4, "BA": 4, "BC": 2, "CB": 2}),
    "three": islands(3, 2),
    "four": islands(4, 2),
    "five": islands(5, 2),
    "tree-of-four": History(
        THREE | {"D": 5000}, splits=(TREE[0], (3000, "CD", "X", 10_000), (8000, "XY", "Z", 10_000))
    ),
}


def simulate(name, samples, seed):
    """Return genotypes as [site, deme, sample, 2], and positions."""
    if not (path := CACHE / "divergence" / f"{name}-{samples}-{seed}.npz").exists():
        history = HISTORIES[name]
        genome = {"sequence_length": STRETCH, "recombination_rate": 1e-8, "num_replicates": LENGTH // STRETCH}
        sampled = dict.fromkeys(history.sizes, samples)
        stretches = [
            msprime.sim_mutations(trees, MU, model="binary", random_seed=100 * seed + number)
            for number, trees in enumerate(
                msprime.sim_ancestry(sampled, demography=history.demography(), random_seed=seed, **genome)
            )
        ]
        calls = np.vstack([trees.genotype_matrix() for trees in stretches]).astype(np.int8)
        positions = np.concatenate([trees.sites_position + STRETCH * i for i, trees in enumerate(stretches)])
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(path, calls=calls.reshape(len(calls), -1, samples, 2), positions=positions.astype(int) + 1)
    with np.load(path) as saved:
        return saved["calls"], saved["positions"]


def spoilt(name, faults, seed):
    """Return unphased variants with these faults, the samples' demes, and any further arguments."""
    random = np.random.default_rng(seed)
    calls, positions = simulate(name, COHORT if {"filter1", "filter5"} & faults else SAMPLES, seed)
    if "false" in faults:  # Each sample has five false heterozygotes in 100 kb.
        count = calls[0].size
        false = np.setdiff1d(random.integers(1, LENGTH, int(LENGTH * 2.5e-5 * count)), positions)
        singletons = np.eye(count, dtype=np.int8)[random.integers(count, size=len(false))]
        order = np.argsort(positions := np.append(positions, false))
        calls = np.concatenate([calls, singletons.reshape(-1, *calls.shape[1:])])[order]
        positions = positions[order]
    if "miscalls" in faults:
        calls = calls ^ (random.random(calls.shape) < 0.005)
    least = {"filter1": 0.01, "filter5": 0.05, "singletons": 1.5 / calls[0].size}
    minor = 0.5 - np.abs(calls.mean(axis=(1, 2, 3)) - 0.5)
    is_kept = minor >= max([least.get(fault, 0) for fault in faults], default=0)
    counts = [1 if "one" in faults else 2 if "two" in faults else SAMPLES] * calls.shape[1]
    counts[-1] = 2 if "uneven" in faults else counts[-1]
    calls = np.concatenate([calls[:, deme, :count] for deme, count in enumerate(counts)], axis=1)
    demes = np.repeat(range(len(counts)), counts).tolist()
    if "selfing" in faults:
        calls[:, ::2, 1] = calls[:, ::2, 0]
    if "swapped" in faults:
        demes[1] = 1
    is_kept &= calls.any(axis=(1, 2))
    if "missing" in faults:
        calls[random.random(calls.shape[:2]) < 0.1] = -1
    options = {}
    if "mask" in faults:
        is_kept &= positions // 20_000 % 3 > 0
        options["mask"] = [(max(start, 1), start + 20_000) for start in range(0, LENGTH, 60_000)]
    positions = positions[is_kept]
    if "scaffolds" in faults:
        return on_scaffolds(np.sort(calls[is_kept]), positions), demes, options
    return Variants(np.sort(calls[is_kept]), positions), demes, options


def on_scaffolds(calls, positions, length=20_000):
    """Go through a file, since arrays hold only one chromosome."""
    path = CACHE / "divergence" / "scaffolds.vcf"
    with path.open("w") as file:
        file.write('##fileformat=VCFv4.2\n##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n')
        names = "\t".join(f"S{sample}" for sample in range(calls.shape[1]))
        file.write(f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{names}\n")
        for position, row in zip(positions.tolist(), calls.tolist(), strict=True):
            cells = "\t".join(f"{first}/{second}" for first, second in row).replace("-1", ".")
            file.write(f"s{position // length}\t{position % length + 1}\t.\tA\tC\t.\t.\t.\tGT\t{cells}\n")
    return read_vcf(path)


def summary(rows):
    """Each row has a truth, an estimate and its interval."""
    truth, estimate, lower, upper = np.reshape(rows, (-1, 4)).T
    is_measured = (truth > 0) & np.isfinite(truth)
    logs = np.log((estimate[is_measured] / truth[is_measured]).clip(0.02, 50))
    accuracy = f"{np.exp(logs.mean()):.2f} ±{logs.std():.2f}" if len(logs) else "-"
    return accuracy, f"{np.sum((lower <= truth) & (truth <= upper))}/{len(truth)}"


def score(job, seeds, method, is_verbose):
    name, _, faults = job.partition(":")
    history = HISTORIES[name]
    settings = {"method": method, "haplotypes": 10, "sites": 20_000} if method else {}
    rates = []
    splits = []
    flows = []
    seconds = []
    for seed in seeds:
        variants, demes, options = spoilt(name, set(faults.split("+")), seed)
        start = time.process_time()
        try:
            fit = migration(variants, demes=demes, mutation_rate=MU, seed=seed, **options, **settings)
        except ValueError as refusal:
            print(seed, refusal) if is_verbose else None
            continue
        seconds.append(time.process_time() - start)
        for ends in permutations(range(len(history.sizes)), 2):
            pair = "".join(list(history.sizes)[end] for end in ends)
            rates.append([history.rates.get(pair, 0), fit.rate[ends], fit.lower[ends], fit.upper[ends]])
            if not method and ends[0] < ends[1]:
                splits.append([history.split(pair), fit.split[ends], fit.split_lower[ends], fit.split_upper[ends]])
                flows.append(fit.needs_gene_flow[ends])
        if is_verbose:
            count = len(history.sizes) * (len(history.sizes) - 1)
            shown = np.round(rates[-count:], 2).tolist(), np.round(splits[-count // 2 :]).tolist()
            print(seed, *shown, f"θ {fit.theta:.2g} ρ {fit.rho:.2g}", fit.faults, flush=True)
    ending = f"{sum(flows)}/{len(flows)}", len(seeds) - len(seconds), f"{np.mean(seconds or 0):.1f}"
    print(job, *summary(rates), *summary(splits), *ending, sep="\t", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="1-10")
    parser.add_argument("--method", choices=["pac", "lcl", "pcl"])
    parser.add_argument("--verbose", action="store_true")
    faults = "filter1 filter5 singletons false miscalls missing mask scaffolds one two uneven selfing swapped"
    parser.add_argument("jobs", nargs="*", default=HISTORIES, help=f"{', '.join(HISTORIES)}; join with +: {faults}")
    options = parser.parse_args()
    first, last = map(int, options.seeds.split("-"))
    print("job", "rates", "held", "splits", "held", "gene flow", "refused", "CPU s", sep="\t")
    for job in options.jobs:
        score(job, range(first, last + 1), options.method, options.verbose)


if __name__ == "__main__":
    main()
