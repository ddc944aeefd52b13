"""Importance sampling: python benchmarks/importance.py [recombination] [infinite-sites] [ward] [--samples N]

`recombination` is figure 4.6 of the thesis. `infinite-sites` compares the four proposals as n + s grows. Both draw as
many histories with each procedure, since a measured ESS per history falls with their number, and report geometric means
over the samples. `ward` times csd-histories on 55
sequences with 18 sites.
"""

import argparse
import os
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import matplotlib.pyplot as plt
import msprime
import numpy as np
from coalescent import every_locus

from csdtools.api import Genealogy, TooLargeError
from csdtools.base.choices import CsdName
from csdtools.base.threads import Workers
from csdtools.inference.csd.terms import ScaledRates
from csdtools.inference.importance_sampling import Stopping, estimate
from csdtools.methods.likelihood.importance import Procedure, sampler
from csdtools.model.mutation import Mutation

FIGURES = Path(__file__).parent.parent / "docs" / "figures"
PROCEDURES = {
    "FD": Procedure(CsdName.FD, False, False),
    "FD with SMC(4)": Procedure(CsdName.SMC, False, False),
    "PIM": Procedure(CsdName.SMC, True, False),
    "PIM, optimised": Procedure(),
}
PROPOSALS = "gt", "sd", "combinatorial", "gt-corrected"


def rates_of(run):
    """ESS per history, histories per second, and ESS per second."""
    start = time.process_time()
    found = run()
    seconds = time.process_time() - start
    ess = found.ess.item()
    return ess / found.samples, found.samples / seconds, ess / seconds


def with_recombination(procedure, loci, histories, seed):
    haplotypes, positions = every_locus(10, loci, 1, 1, seed)
    proposal = sampler(procedure, Mutation(), haplotypes.T, positions.astype(float), ScaledRates(1, 1))
    return rates_of(lambda: estimate(proposal, Stopping(1e9, histories), Workers(), [seed]))


def simulated(size, sites, seed):
    for attempt in count(1000 * seed):
        trees = msprime.sim_ancestry(size, ploidy=1, random_seed=attempt)
        rate = sites / trees.first().total_branch_length
        if (trees := msprime.sim_mutations(trees, rate, discrete_genome=False, random_seed=attempt)).num_sites == sites:
            return trees.genotype_matrix()


def without_recombination(method, rank, histories, seed):
    size = rank * 3 // 4
    genealogy = Genealogy(simulated(size, rank - size, seed), rooted=True)
    theta = (rank - size) / np.log(1.78 * size)
    try:
        return rates_of(lambda: genealogy.likelihood(theta, method, ess=1e9, samples=10 * histories))
    except TooLargeError:
        return (np.nan,) * 3


def compare(run, ways, points, along, name, options):
    canvas, grid = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
    with ProcessPoolExecutor(2) as pool:
        for label, way in ways.items():
            seeds = range(1, options.samples + 1)
            found = [list(pool.map(partial(run, way, point, options.histories), seeds)) for point in points]
            means = np.exp(np.log(found).mean(axis=1)).T
            print(label, *(f"{point}: {rate:.3g}" for point, rate in zip(points, means[2], strict=True)), sep="\t")
            for axes, values in zip(grid, means, strict=True):
                axes.plot(points, values, marker="o", markersize=3, label=label)
    for axes, title in zip(grid, ["ESS per history", "histories per second", "ESS per second"], strict=True):
        axes.set(yscale="log", xlabel=along, xticks=points, title=title)
    grid[0].legend(frameon=False)
    canvas.savefig(FIGURES / name, dpi=90)


def ward(options):
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(1, options.samples + 1):
            columns = np.column_stack([simulated(55, 18, seed), np.zeros(18, int)]).T
            text = "".join(f">s{i}\n{''.join('AC'[allele] for allele in row)}\n" for i, row in enumerate(columns))
            (path := Path(folder) / "locus.fasta").write_text(text)
            for given in "--root s55 --method sd", "-s ^s55 --method sd", "--root s55 --method exact":
                start = time.perf_counter()
                line = f"csd-histories {path} --theta 4 --threads 2 --quiet {given}"
                cells = subprocess.run(line.split(), capture_output=True, text=True).stdout.split()[7:9]
                print(seed, given, *cells, f"{time.perf_counter() - start:.2f} s", sep="\t")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=6)
    parser.add_argument("--histories", type=int, default=6000, help="ten times as many without recombination")
    parser.add_argument("parts", nargs="*", default=["recombination", "infinite-sites", "ward"])
    options = parser.parse_args()
    if "recombination" in options.parts:
        compare(with_recombination, PROCEDURES, [4, 8, 12, 16, 20], "loci", "figure-4.6.png", options)
    if "infinite-sites" in options.parts:
        ways = {method: method for method in PROPOSALS}
        compare(without_recombination, ways, [16, 32, 48, 72, 100, 140], "n + s", "proposals.png", options)
    if "ward" in options.parts:
        ward(options)


if __name__ == "__main__":
    main()
