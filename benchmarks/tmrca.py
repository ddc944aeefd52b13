"""csd-tmrca against the true times: python benchmarks/tmrca.py [--seeds 2,3] [--pairs all|within] [SCENARIO ...]

Scenarios are those of rho.py. The true map is given, and the figures are of the logs of times, at every 10 kb.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import rho
import tskit
from running import CACHE, measure

SCENARIOS = rho.SCENARIOS | {"1-sample": replace(rho.FLAT, samples=1, length=30_000_000)}
USUAL = "european", "flat-mask", "flat-errors", "flat-missing", "flat-bottleneck", "flat-unphased", "1-sample"


def true_times(trees, positions):
    times, tree = np.zeros((len(positions), trees.num_samples, trees.num_samples), np.float32), trees.first()
    for matrix, position in zip(times, positions, strict=True):
        tree.seek(position - 1)
        for node in tree.nodes(order="timedesc"):
            leaves = list(tree.samples(node))
            matrix[np.ix_(leaves, leaves)] = tree.time(node)
    return times


def score(result, trees):
    converters = dict.fromkeys((2, 4), lambda name: name[1:])
    position, *pair, estimate, lower, upper = np.loadtxt(result, usecols=range(1, 9), converters=converters).T
    positions, row = np.unique(position.astype(int), return_inverse=True)
    first, second = (2 * np.array(pair[::2]) + pair[1::2] - 1).astype(int)
    truth = true_times(trees, positions)[row, first, second]
    errors, held = np.log(estimate / truth), (lower <= truth) & (truth <= upper)
    return np.corrcoef(np.log([estimate, truth]))[0, 1] ** 2, np.sqrt(np.mean(errors**2)), errors.mean(), held.mean()


def simulated(name, scenario, seed):
    folder = CACHE / f"tmrca-{name}-{seed}"
    if not (folder / "true.trees").exists():
        folder.mkdir(parents=True, exist_ok=True)
        positions, centimorgans = scenario.shape(scenario.length, seed)
        genetic_map = positions, centimorgans * scenario.times
        np.savetxt(folder / "true.map", np.transpose(genetic_map), "%.0f 20 %.9f", header="pos chr cM", comments="")
        rho.write(scenario, seed, genetic_map, folder).dump(folder / "true.trees")
    return folder


def run(name, seed, pairs):
    scenario, folder = SCENARIOS[name], simulated(name, SCENARIOS[name], seed)
    command = f"csd-tmrca sample.bcf --map true.map --mutation-rate 1.25e-8 --data sequence --pairs {pairs}"
    command += " --mask mask.bed" * (scenario.gaps == "masked")
    with tempfile.TemporaryDirectory() as scratch:
        _, cpu, peak, result = measure(command + " -o {out}.tsv", folder, Path(scratch), 1)
        return *score(result, tskit.load(folder / "true.trees")), cpu, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", default="2,3")
    parser.add_argument("--pairs", default="all")
    parser.add_argument("scenarios", nargs="*", default=USUAL)
    options = parser.parse_args()
    print(f"{'scenario':16}", "r²", "RMSE", "bias", "held", "CPU s", "MB", sep="\t")
    for name in options.scenarios:
        # After phasing, a haplotype's number does not say which of the true two it is.
        pairs = options.pairs if SCENARIOS[name].phased else "within"
        figures = np.mean([run(name, int(seed), pairs) for seed in options.seeds.split(",")], axis=0)
        print(f"{name:16}", *(f"{value:.3g}" for value in figures), sep="\t", flush=True)


if __name__ == "__main__":
    main()
