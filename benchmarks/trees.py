"""Score csd-trees against the true trees of simulated samples.

The scenarios are those of rho.py, with 50 samples over 10 Mb. The scores compare the logarithms of the times of all
pairs at every 10 kb. tsinfer and tsdate are run too if they are installed, and are given the ancestral alleles.
"""

import argparse
import importlib.util
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import tskit
from running import measure
from tmrca import SCENARIOS, log_time_scores, simulated, true_times

POSITIONS = np.arange(10_000, 10_000_000, 10_000)
TREE_OPTIONS = "", "--draws 1", "--method leave-one-out", "--method leave-one-out --draws 1"


def run_tsinfer_and_tsdate(truth):
    """Return the dated tree sequence that they infer from the true one's genotypes, and their wall seconds."""
    import tsdate
    import tsinfer

    start = time.perf_counter()
    inferred = tsinfer.infer(tsinfer.SampleData.from_tree_sequence(truth, use_sites_time=False), num_threads=2)
    dated = tsdate.date(tsdate.preprocess_ts(inferred, erase_flanks=False), mutation_rate=1.25e-8)
    return dated, time.perf_counter() - start


def report(name, trees, truth, seconds):
    first, second = np.triu_indices(trees.num_samples, 1)
    estimated_logs = np.log(true_times(trees, POSITIONS)[:, first, second].ravel())
    true_logs = np.log(truth[:, first, second].ravel())
    is_dated = np.isfinite(estimated_logs)
    figures = *log_time_scores(estimated_logs[is_dated], true_logs[is_dated]), seconds
    print(f"{name:50}", *(f"{value:.3g}" for value in figures), sep="\t", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("scenarios", nargs="*", default=["flat", "european"])
    options = parser.parse_args()
    print(f"{'run':50}", "r²", "RMSE", "bias", "wall s", sep="\t")
    for name in options.scenarios:
        folder = simulated(f"{name}-100", replace(SCENARIOS[name], samples=50, length=10_000_000), options.seed)
        trees = tskit.load(folder / "true.trees")
        truth = true_times(trees, POSITIONS)
        for flags in TREE_OPTIONS:
            command = (
                f"csd-trees sample.bcf --map true.map --mutation-rate 1.25e-8 --threads 2 {flags} -o {{out}}.trees"
            )
            with tempfile.TemporaryDirectory() as scratch:
                wall, _, _, result = measure(command, folder, Path(scratch), 1)
                report(f"{name}: csd-trees {flags}", tskit.load(result), truth, wall)
        if importlib.util.find_spec("tsdate"):
            dated, seconds = run_tsinfer_and_tsdate(trees)
            report(f"{name}: tsinfer and tsdate", dated, truth, seconds)


if __name__ == "__main__":
    main()
