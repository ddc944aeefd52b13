"""Figures 4.1 to 4.4 of the thesis: python benchmarks/accuracy.py [--samples N] [--processes N]

Each point is the mean log ratio, in base ten, of a CSD to a reference over simulated haplotypes, each given the rest
of its sample. The plots go to docs/figures, and the figures to standard output.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import matplotlib.pyplot as plt
import numpy as np
from coalescent import central_sites, every_locus

from csdtools.api import Loci, Model, Panel, importance

FOLDER = Path(__file__).parent.parent / "docs" / "figures"
MODELS = {
    "PS": Model("ps"),
    "SMC": Model("nc"),
    "NC-A": Model("nc-a"),
    **{f"SMC({count})": Model(intervals=count) for count in (4, 8, 16)},
    "FD": Model("fd", intervals=4),
    "LS": Model("ls"),
}
COLOURS = dict(zip(MODELS, ["C3", "C0", "C5", "C9", "C4", "navy", "C2", "C1"], strict=True))
FIRST = ["PS", "SMC", "FD", "LS"]
LATER = ["SMC(4)", "SMC(8)", "SMC(16)", "FD", "LS"]
# Each panel: its axis, its points as (loci, haplotypes), and its reference. PS does not always reach ten loci.
SMALL = [
    ("loci", [(loci, 6) for loci in (2, 4, 6, 8, 10)], "true"),
    ("haplotypes", [(4, size) for size in (2, 4, 6, 10, 15, 20)], "true"),
]
ESS = 2000  # the true CSD is then good to 0.014 in base ten
FIGURES = {
    "4.1": (every_locus, 1, 4, FIRST, SMALL),
    "4.2": (central_sites, 0.01, 0.1, FIRST, SMALL),
    "4.3": (central_sites, 0.01, 0.05, ["NC-A", *LATER], [("loci", [(k, 10) for k in (2, 5, 10, 15, 20)], "SMC")]),
    "4.4": (central_sites, 0.01, 0.05, LATER, [("loci", [(k, 10) for k in (10, 20, 40, 60, 80, 100)], "NC-A")]),
}


def log_ratios(figure, loci, size, reference, seed):
    simulate, theta, rho, names, _ = FIGURES[figure]
    haplotypes, positions = simulate(size, loci, theta, rho, seed)
    where = Loci(positions, sequence=False)
    found = {}
    for name in {reference, *names}:
        if name == "true":
            both = (
                importance(sample, where, theta, rho, ess=ESS, seconds=1) for sample in (haplotypes, haplotypes[:, 1:])
            )
            found[name] = np.subtract(*(estimates.log_likelihood for estimates in both))
        elif name == "PS" and loci > 8:
            found[name] = np.nan
        else:
            found[name] = Panel(haplotypes[:, 1:], where, MODELS[name]).conditional(haplotypes[:, 0], theta, rho)
    return np.array([found[name] - found[reference] for name in names]) / np.log(10)


def draw(axes, figure, panel, ratios, signed):
    along, points, reference = panel
    names = FIGURES[figure][3]
    errors = ratios if signed else np.abs(ratios)
    places = [point[along != "loci"] for point in points]
    means = errors.mean(axis=1)
    spreads = errors.std(axis=1) / np.sqrt(errors.shape[1])
    fixed = f"{points[0][1]} haplotypes" if along == "loci" else f"{points[0][0]} loci"
    for name, mean, spread in zip(names, means.T, spreads.T, strict=True):
        if name != reference:
            axes.errorbar(places, mean, spread, marker="o", markersize=3, label=name, color=COLOURS[name])
            print(figure, fixed, "signed" * signed, f"{name} to {reference}", places, mean.round(4).tolist(), sep="\t")
    axes.set(
        xlabel=along, xticks=places, title=f"{fixed}, against {'the true CSD' if reference == 'true' else reference}"
    )
    axes.set_ylabel("signed log₁₀ ratio" if signed else "absolute log₁₀ ratio")
    axes.legend(frameon=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=250)
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("figures", nargs="*", default=list(FIGURES))
    options = parser.parse_args()
    FOLDER.mkdir(exist_ok=True)
    with ProcessPoolExecutor(options.processes) as pool:
        for figure in options.figures:
            panels = FIGURES[figure][4]
            views = []
            for panel in panels:
                work = [partial(log_ratios, figure, *point, panel[2]) for point in panel[1]]
                ratios = np.array([list(pool.map(task, range(1, options.samples + 1))) for task in work])
                views += [(panel, ratios, signed) for signed in [False, True][: 1 + (figure == "4.4")]]
            canvas, grid = plt.subplots(1, len(views), figsize=(4.5 * len(views), 3.4), layout="constrained")
            for axes, view in zip(np.ravel(grid), views, strict=True):
                draw(axes, figure, *view)
            canvas.savefig(FOLDER / f"figure-{figure}.png", dpi=90)


if __name__ == "__main__":
    main()
