"""The island model against msprime: python benchmarks/migration.py [--seeds N] [SCENARIO ...]

Each row has the median and the spread of log₂(estimate / truth) over seeds and pairs of demes, how often the intervals
hold, and the median wall time on two threads. `figures` draws 4.7 and 4.8.
"""

import argparse
import csv
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import matplotlib.pyplot as plt
import msprime
import numpy as np
from coalescent import SWAP, polymorphic
from running import CACHE
from scipy.optimize import minimize

from csdtools.api import Demes, Loci, Model, likelihood

FOLDER = CACHE / "migration"
FIGURES = Path(__file__).parent.parent / "docs" / "figures"
RATES = 0.01, 0.1, 1, 10


@dataclass(frozen=True)
class Scenario:
    length: int = 10_000
    theta: float = 0.05
    rho: float = 0.05
    pattern: tuple = ((0, 1), (1, 0))  # times v
    sizes: tuple = (1, 1)
    stretches: int = 1  # independent chromosomes
    samples: int = 5
    phased: bool = True
    options: str = ""
    rates: tuple = RATES

    def simulate(self, v, seed):
        history = msprime.Demography.isolated_model(np.divide(self.sizes, sum(self.sizes)))
        history.migration_matrix = v / 2 * np.array(self.pattern, float)
        replicates = msprime.sim_ancestry(
            dict.fromkeys(range(len(self.sizes)), 2 * self.samples),
            demography=history,
            ploidy=1,
            sequence_length=self.length // self.stretches,
            recombination_rate=self.rho / 2,
            random_seed=seed,
            num_replicates=self.stretches,
        )
        return [
            polymorphic(msprime.sim_mutations(trees, self.theta / 2, model=SWAP, random_seed=100 * seed + number))
            for number, trees in enumerate(replicates)
        ]


HUMAN = Scenario(10_000_000, 5e-4, 4e-4, stretches=5)
THREE = {"pattern": ((0, 1, 0.5), (1, 0, 2), (0.5, 2, 0)), "sizes": (1, 1, 1)}
SCENARIOS = {
    "thesis": Scenario(),
    "thesis-given": Scenario(options="--theta 0.05 --rho 0.05"),
    "human": HUMAN,
    "human-uncalibrated": replace(HUMAN, options="--uncalibrated", rates=(1, 10)),
    "human-unphased": replace(HUMAN, phased=False, samples=10, rates=(1, 10)),
    "three": Scenario(**THREE),
    "three-human": replace(HUMAN, **THREE, rates=(0.1, 1, 10)),
    "many": replace(HUMAN, length=2_000_000, pattern=1 - np.eye(26), sizes=(1,) * 26, samples=2, rates=(1, 10)),
    "sizes": replace(HUMAN, sizes=(1, 4), options="--sizes fit", rates=(1, 10)),
}


def write_vcf(path, stretches, phased=True):
    with path.open("w") as file:
        names = "\t".join(f"S{sample}" for sample in range(stretches[0][0].shape[1] // 2))
        file.write('##fileformat=VCFv4.2\n##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n')
        file.write(f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{names}\n")
        for number, (haplotypes, positions) in enumerate(stretches, 1):
            pairs = haplotypes.reshape(len(positions), -1, 2)
            text = np.full((*pairs.shape[:2], 4), ord("\t"), np.uint8)
            text[..., 1::2] = 48 + (pairs if phased else np.sort(pairs))
            text[..., 2] = ord("|" if phased else "/")
            for position, row in zip(positions.tolist(), text, strict=True):
                file.write(f"{number}\t{position + 1}\t.\tA\tC\t.\t.\t.\tGT{row.tobytes().decode()}\n")


def command(path, demes, options):
    (table := path.with_suffix(".demes")).write_text("".join(f"S{i}\t{deme}\n" for i, deme in enumerate(demes)))
    start = time.perf_counter()
    done = subprocess.run(
        ["csd-migration", path, "--demes", table, "--threads", "2", "--quiet", *options.split()],
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return list(csv.DictReader(done.stdout.splitlines(), delimiter="\t")), time.perf_counter() - start


def study(name, v, seed):
    if not (path := FOLDER / f"{name.removesuffix('-given').removesuffix('-uncalibrated')}-{v}-{seed}.vcf").exists():
        write_vcf(path.with_suffix(".part"), SCENARIOS[name].simulate(v, seed), SCENARIOS[name].phased)
        path.with_suffix(".part").rename(path)
    return path


def score(name, seeds):
    scenario = SCENARIOS[name]
    for v in scenario.rates:
        with ProcessPoolExecutor(2) as pool:
            paths = list(pool.map(study, [name] * seeds, [v] * seeds, range(1, seeds + 1)))
        ratios = []
        seconds = []
        for path in paths:
            demes = np.repeat(range(len(scenario.sizes)), scenario.samples)
            rows, wall = command(path, demes, f"--data sequence --method pac {scenario.options}")
            seconds.append(wall)
            for row in rows:
                truth = v * scenario.pattern[int(row["source"])][int(row["destination"])]
                ratios.append([float(row[column]) / truth for column in ("rate", "lower", "upper")])
        estimates, lower, upper = np.log2(np.clip(ratios, 1e-3, 1e3)).T
        quartiles = np.quantile(estimates, [0.5, 0.25, 0.75]).round(2)
        held = np.mean((lower <= 0) & (upper >= 0))
        print(name, v, *quartiles, f"{held:.0%}", f"{np.median(seconds):.1f}", sep="\t", flush=True)


def surface(sample, method, v):
    (haplotypes, positions) = sample
    model = Model(intervals=8, demes=Demes([1, 1], v))
    loci = Loci(positions, sequence=True)
    demes = np.repeat([0, 1], 10)
    return likelihood(haplotypes, loci, 0.05, 0.05, method, model, demes=demes, orderings=4).item()


def likeliest(method, v, seed):
    options = f"--data sequence --theta 0.05 --rho 0.05 --uncalibrated --threads 1 --method {method}"
    rows, _ = command(study("thesis", v, seed), np.repeat([0, 1], 5), options)
    return np.log2(np.clip(float(rows[0]["rate"]) / v, 2**-6, 2**6))


def figures(seeds):
    methods = ["lcl", "pac", "pcl"]
    rates = np.geomspace(0.005, 2, 15)
    canvas, grid = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    for axes, seed in zip(grid, (1, 2), strict=True):
        (sample,) = Scenario().simulate(0.1, seed)
        for method in methods:
            heights = np.array([surface(sample, method, v) for v in rates])
            axes.plot(rates, (heights - heights.max()) / np.ptp(heights), label=method.upper())
        axes.axvline(0.1, color="grey", linestyle=":")
        axes.set(xscale="log", xlabel="v", ylabel="log-likelihood, scaled to its range")
    grid[0].legend(frameon=False)
    canvas.savefig(FIGURES / "figure-4.7.png", dpi=90)
    canvas, grid = plt.subplots(1, 4, figsize=(9, 3.2), layout="constrained", sharey=True)
    with ProcessPoolExecutor(2) as pool:
        for axes, v in zip(grid, RATES, strict=True):
            found = [list(pool.map(likeliest, [way] * seeds, [v] * seeds, range(1, seeds + 1))) for way in methods]
            axes.boxplot(found, tick_labels=[method.upper() for method in methods])
            axes.axhline(0, color="grey", linestyle=":")
            axes.set_title(f"v = {v}")
            print("4.8", v, *methods, *np.median(found, axis=1).round(2), sep="\t", flush=True)
    grid[0].set_ylabel("log₂(estimate / truth)")
    canvas.savefig(FIGURES / "figure-4.8.png", dpi=90)


def asymmetric(seeds):
    """PAC with both rates free, when one is five times the other."""
    for v in 0.3, 3:
        found = []
        for seed in range(1, seeds + 1):
            ((haplotypes, positions),) = Scenario(pattern=((0, 1), (5, 0))).simulate(v, seed)
            loci = Loci(positions, sequence=True)
            truth = np.array([[0, v], [5 * v, 0]])

            def loss(logs, given=(haplotypes, loci, 0.05, 0.05, "pac"), truth=truth):
                model = Model(intervals=8, demes=Demes([1, 1], truth * 2 ** logs[:, None]))
                return -likelihood(*given, model, demes=np.repeat([0, 1], 10), orderings=2).item()

            found.append(minimize(loss, [0, 0], bounds=[(-6, 6)] * 2, options={"eps": 1e-3, "ftol": 1e-6}).x)
        print("asymmetric", v, 5 * v, *np.median(found, axis=0).round(2), sep="\t", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    others = [figures, asymmetric]
    others = {function.__name__: function for function in others}
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("scenarios", nargs="*", default=[*SCENARIOS, *others], help=", ".join([*SCENARIOS, *others]))
    options = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    print("scenario", "v", "median", "lower quartile", "upper quartile", "held", "wall s", sep="\t")
    for name in options.scenarios:
        others[name](options.seeds) if name in others else score(name, options.seeds)


if __name__ == "__main__":
    main()
