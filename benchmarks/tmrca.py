"""Score csd-tmrca against the true coalescence times of simulated samples.

The scenarios are those of rho.py, and csd-tmrca is given the true map. The scores compare the logarithms of the times
at every 10 kb.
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
DEFAULT_SCENARIOS = [
    "european",
    "flat-mask",
    "flat-errors",
    "flat-missing",
    "flat-bottleneck",
    "flat-unphased",
    "1-sample",
]


def true_times(trees, positions):
    """Return the coalescence times as [position, haplotype, haplotype]."""
    times = np.zeros((len(positions), trees.num_samples, trees.num_samples), np.float32)
    tree = trees.first()
    for matrix, position in zip(times, positions, strict=True):
        tree.seek(position - 1)
        for node in tree.nodes(order="timedesc"):
            leaves = list(tree.samples(node))
            matrix[np.ix_(leaves, leaves)] = tree.time(node)
    return times


def log_time_scores(estimates, truths):
    """Return the r², the root mean square error and the bias of some log times."""
    errors = estimates - truths
    return np.corrcoef(estimates, truths)[0, 1] ** 2, np.sqrt(np.mean(errors**2)), errors.mean()


def score(result, trees):
    """Return the `log_time_scores` of a table of times, and the share of its intervals that contain the truth."""
    # Samples are named S0, S1 and so on, so the name without its first letter is the sample's number.
    converters = dict.fromkeys((2, 4), lambda name: name[1:])
    position, *pair, estimate, lower, upper = np.loadtxt(result, usecols=range(1, 9), converters=converters).T
    positions, position_index = np.unique(position.astype(int), return_inverse=True)
    first, second = (2 * np.array(pair[::2]) + pair[1::2] - 1).astype(int)
    truth = true_times(trees, positions)[position_index, first, second]
    coverage = np.mean((lower <= truth) & (truth <= upper))
    return *log_time_scores(np.log(estimate), np.log(truth)), coverage


def simulated(name, scenario, seed):
    """Return the folder that holds a scenario's sample, map and true trees. They are simulated on first use."""
    folder = CACHE / f"tmrca-{name}-{seed}"
    if not (folder / "true.trees").exists():
        folder.mkdir(parents=True, exist_ok=True)
        genetic_map = scenario.genetic_map(seed)
        np.savetxt(folder / "true.map", np.transpose(genetic_map), "%.0f 20 %.9f", header="pos chr cM", comments="")
        rho.write(scenario, seed, genetic_map, folder).dump(folder / "true.trees")
    return folder


def run(name, seed, pairs):
    scenario = SCENARIOS[name]
    folder = simulated(name, scenario, seed)
    command = f"csd-tmrca sample.bcf --map true.map --mutation-rate 1.25e-8 --data sequence --pairs {pairs}"
    if scenario.gaps == "masked":
        command += " --mask mask.bed"
    with tempfile.TemporaryDirectory() as scratch:
        _, cpu, peak, result = measure(command + " -o {out}.tsv", folder, Path(scratch), 1)
        return *score(result, tskit.load(folder / "true.trees")), cpu, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", default="2,3", help="the scores are means over these seeds")
    parser.add_argument("--pairs", default="all", help="all or within, as in csd-tmrca")
    parser.add_argument("scenarios", nargs="*", default=DEFAULT_SCENARIOS)
    options = parser.parse_args()
    print(f"{'scenario':16}", "r²", "RMSE", "bias", "covered", "CPU s", "MB", sep="\t")
    for name in options.scenarios:
        # Once a sample has been phased anew, its haplotypes can no longer be matched to the true ones.
        pairs = options.pairs if SCENARIOS[name].phased else "within"
        figures = np.mean([run(name, int(seed), pairs) for seed in options.seeds.split(",")], axis=0)
        print(f"{name:16}", *(f"{value:.3g}" for value in figures), sep="\t", flush=True)


if __name__ == "__main__":
    main()
