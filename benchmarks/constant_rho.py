"""Figure 4.9 of the thesis, and the same after calibration: python benchmarks/constant_rho.py [--samples N] ...

20 haplotypes at 10,000 loci, with θ = 0.05. The likeliest ρ is found as in section 4.3.3, given θ. The calibrated one
is that of csd-rho --method, which fits θ. The plot goes to docs/figures.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import matplotlib.pyplot as plt
import numpy as np
from coalescent import polymorphic, trees

from csdtools.api import Loci, Model, likelihood
from csdtools.base.choices import Method
from csdtools.base.runtime import Runtime
from csdtools.data.intervals import IntervalSet
from csdtools.inference.peaks import peak_of
from csdtools.inference.spectrum import Spectrum
from csdtools.methods.recombination.constant import estimate_constant_rate
from csdtools.methods.recombination.population import Population
from csdtools.methods.recombination.segments import gather_region

SIZE, LOCI, THETA, RHOS, METHODS = 20, 10_000, 0.05, (0.005, 0.01, 0.05, 0.1), ("lcl", "pac", "pcl")


def likeliest(rho, method, seed):
    haplotypes, positions = polymorphic(trees(SIZE, LOCI, THETA, rho, seed))
    given = partial(
        likelihood, haplotypes, Loci(positions, sequence=True), THETA, method=method, model=Model(intervals=8)
    )
    return peak_of(lambda logs: given(np.exp(logs)), np.log(rho) + (-0.5 if method == "pcl" else 0.8), 0.4, -12, 2)


def calibrated(rho, method, seed):
    haplotypes, positions = polymorphic(trees(SIZE, LOCI, THETA, rho, seed))
    spectrum, observed = Spectrum(), IntervalSet(np.array([0, LOCI]))
    spectrum.add(haplotypes)
    folded = spectrum.folded(SIZE, np.random.default_rng(seed))
    rivals = Population.rivals(folded, SIZE, LOCI, is_sequence=True)
    region = gather_region(0, LOCI, observed, [(positions, haplotypes)])
    with Runtime(seed=seed) as runtime:
        fitted = estimate_constant_rate(region, positions, haplotypes, rivals, folded, runtime, method=Method(method))
    (rates,) = fitted.result
    return np.log([rates.rho[0], rates.lower[0], rates.upper[0]])


def log2_errors(pool, estimator, rho, method, samples):
    logs = np.array(list(pool.map(partial(estimator, rho, method), range(1, samples + 1))))
    return (logs.T - np.log(rho)) / np.log(2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--calibrated", type=int, default=10, help="how many of them")
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()
    canvas, panels = plt.subplots(1, len(RHOS), figsize=(11, 3.6), sharey=True, layout="constrained")
    with ProcessPoolExecutor(options.processes) as pool:
        for axes, rho in zip(panels, RHOS, strict=True):
            for place, method in enumerate(METHODS):
                raw = log2_errors(pool, likeliest, rho, method, options.samples)
                mended, lower, upper = log2_errors(pool, calibrated, rho, method, options.calibrated)
                axes.boxplot(
                    raw, positions=[place - 0.15], widths=0.3, manage_ticks=False, flierprops={"markersize": 3}
                )
                axes.plot([place + 0.2] * len(mended), mended, ".", color="C0", label="calibrated")
                held = np.count_nonzero((lower < 0) & (upper > 0))
                print(rho, method, *np.exp2([np.median(raw), np.median(mended)]).round(2), f"{held} held", flush=True)
            axes.axhline(0, color="grey", linewidth=0.7)
            axes.set(title=f"ρ = {rho}", xticks=range(3), xticklabels=[name.upper() for name in METHODS])
    panels[0].set_ylabel("log₂(estimate / ρ)")
    panels[-1].legend(handles=panels[-1].lines[-2:-1], frameon=False)
    canvas.savefig(Path(__file__).parent.parent / "docs" / "figures" / "figure-4.9.png", dpi=90)


if __name__ == "__main__":
    main()
