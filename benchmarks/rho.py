"""Score csd-rho on samples whose recombination map is known.

Each scenario changes one thing from the base case of 25 samples over 5 Mb, with an Ne of 10,000 and a mutation rate of
1.25e-8. Each seed uses a different part of the map. A reported hotspot is false if the true rate in it is less than
twice the geometric mean of the true rates around it. The scenario `real` also draws docs/figures/rho-1000-genomes.png.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import datasets
import numpy as np
from running import CACHE, measure

FIGURES = Path(__file__).parent.parent / "docs" / "figures"
AVERAGED_SCORES = "r 1kb", "10kb", "100kb", "log 10kb", "covered", "hot", "false", "s", "MB"
BOTTLENECK = (200, 500, 0), (600, 10_000, 0)


def human(length, seed):
    return datasets.hapmap([10, 15, 35, 42, 52, 2, 47][seed % 7] * 1_000_000, length)


def flat(length, seed):
    return datasets.flat_map(length, 1)


def spiky(length, seed):
    """Make a random map, with a background that changes every 100 kb and a hotspot of 2 kb about every 50 kb."""
    rng = np.random.default_rng(seed)
    cells = length // 2000
    rates = np.repeat(rng.gamma(3, 0.1, cells // 50 + 1), 50)[:cells]
    rates += (rng.random(cells) < 0.04) * rng.lognormal(2.5, 0.8, cells)
    return np.arange(cells + 1) * 2000, np.append(0, np.cumsum(rates * 0.002))


def lonely(length, seed):
    """Make a map with five hotspots of 2 kb, at 10 to 80 times the rate of an even background."""
    hotspot_starts = np.arange(5) * length // 5 + 400_000
    positions = np.sort([0, length, *hotspot_starts, *(hotspot_starts + 2000)])
    rates = np.array([0.5, 5, 0.5, 10, 0.5, 20, 0.5, 30, 0.5, 40, 0.5])
    return positions, np.append(0, np.cumsum(rates * np.diff(positions) / 1e6))


def rolling(length, seed):
    """Make a map like a fly's, with no hotspots and a rate that varies smoothly over a factor of ten."""
    positions = np.linspace(0, length, 501)
    rates = np.exp(1.15 * np.sin(positions[1:] / length * 15 + seed))
    return positions, np.append(0, np.cumsum(rates * np.diff(positions) / 1e6))


@dataclass(frozen=True)
class Scenario:
    make_map: Callable = human  # takes a length and a seed, and returns positions and their cM
    rate_factor: float = 1  # multiplies the rates of that map
    samples: int = 25
    length: int = 5_000_000
    history: object = field(default_factory=lambda: datasets.history(10_000))
    phased: bool = True
    missing: float = 0  # the share of genotypes that are missing
    errors: float = 0  # the share of alleles that are wrong
    switches: float = 0  # switch errors per heterozygote
    # A third of the bases may have no records. They lie in "long" gaps, or in short ones that are "masked".
    gaps: str = ""
    array: bool = False

    def genetic_map(self, seed):
        positions, centimorgans = self.make_map(self.length, seed)
        return positions, centimorgans * self.rate_factor


FLAT = Scenario(flat)
SCENARIOS = {
    "human": Scenario(),
    "unphased": Scenario(phased=False),
    "spiky": Scenario(spiky),
    "lonely": Scenario(lonely),
    "fly": Scenario(rolling, length=300_000, history=datasets.history(200_000)),
    "ratio-0.1": Scenario(rate_factor=0.08),
    "ratio-10": Scenario(rate_factor=8),
    "flat-ratio-0.1": replace(FLAT, rate_factor=0.125),
    "flat-ratio-10": replace(FLAT, rate_factor=12.5),
    "5-samples": Scenario(samples=5),
    "10-samples": Scenario(samples=10),
    "200-samples": Scenario(samples=200),
    "european": Scenario(history=datasets.european()),
    "errors": Scenario(errors=0.005),
    "array": Scenario(samples=100, array=True),
    "flat": FLAT,
    "flat-european": replace(FLAT, history=datasets.european()),
    "flat-bottleneck": replace(FLAT, history=datasets.history(10_000, *BOTTLENECK)),
    "flat-growth": replace(FLAT, history=datasets.history(500_000, (1000, 5000, 0), growth=0.0046)),
    "flat-gaps": replace(FLAT, gaps="long"),
    "flat-mask": replace(FLAT, gaps="masked"),
    "flat-missing": replace(FLAT, missing=0.1),
    "flat-errors": replace(FLAT, errors=0.005),
    "flat-switches": replace(FLAT, switches=0.02),
    "flat-unphased": replace(FLAT, phased=False),
}


def write(scenario, seed, genetic_map, folder):
    """Simulate a scenario, write its sample and any mask into the folder, and return the true trees."""
    rng = np.random.default_rng(seed)
    study = datasets.simulate(
        seed,
        scenario.history,
        genetic_map,
        mutation_rate=1.25e-8,
        reference_samples=scenario.samples,
        study_samples=0,
        typed_sites=0,
        model=datasets.SMC_PRIME if scenario.rate_factor > 1 else None,
    )
    positions = np.array([site[0] for site in study.sites])
    genotypes = study.haplotypes.reshape(len(study.sites), -1, 2)
    kept = np.ones(len(positions), bool)
    if scenario.gaps:
        period = 6000 if scenario.gaps == "masked" else 600_000
        kept = (positions - 1) % period // (period // 3) != 1
        starts = range(period // 3, scenario.length, period)
        (folder / "mask.bed").write_text("".join(f"20\t{start}\t{start + period // 3}\n" for start in starts))
    if scenario.array:
        kept = (np.abs(genotypes.mean(axis=(1, 2)) - 0.5) < 0.45) & (rng.random(len(positions)) < 0.4)
    genotypes = genotypes ^ (rng.random(genotypes.shape) < scenario.errors)
    switched = (genotypes[..., 0] != genotypes[..., 1]) & (rng.random(genotypes.shape[:2]) < scenario.switches)
    genotypes = np.where(np.cumsum(switched, axis=0)[..., None] % 2, genotypes[..., ::-1], genotypes)
    genotypes[rng.random(genotypes.shape[:2]) < scenario.missing] = -1
    write_sample(folder, list(compress(study.sites, kept)), genotypes[kept], scenario.phased)
    return study.trees


def write_sample(folder, sites, genotypes, phased):
    if not phased:
        genotypes = np.sort(genotypes)
    separator = "|" if phased else "/"
    records = ((site, alleles.ravel(), separator) for site, alleles in zip(sites, genotypes, strict=True))
    datasets.write_records(folder / "sample", [f"S{i}" for i in range(genotypes.shape[1])], 63_025_520, records)


class Estimate:
    """The map that csd-rho wrote. Its rows lie between consecutive `knots`, and its rates are in cM/Mb."""

    def __init__(self, path):
        starts, ends, rho, self.rates, lower_rho, upper_rho = np.loadtxt(path, usecols=range(1, 7), unpack=True)
        self.knots = np.append(starts, ends[-1])
        self.lower = lower_rho * self.rates / rho
        self.upper = upper_rho * self.rates / rho


def windows(estimate, genetic_map, size):
    """Cut the map into windows of `size` bases. Returns their edges, their true cM and their estimated cM."""
    knots = estimate.knots
    edges = np.arange(np.ceil(knots[0] / size), knots[-1] // size + 1) * size
    centimorgans = np.append(0, np.cumsum(estimate.rates * np.diff(knots) / 1e6))
    return edges, np.diff(np.interp(edges, *genetic_map)), np.diff(np.interp(edges, knots, centimorgans))


def correlation(estimate, genetic_map, size, of_logs=False):
    """Correlate the estimated and the true rates in windows of `size` bases. A flat true map gives NaN."""
    _, true_cm, estimated_cm = windows(estimate, genetic_map, size)
    if np.ptp(true_cm) < 1e-6 * true_cm.mean():
        return np.nan
    both = np.array([true_cm, estimated_cm])
    if of_logs:
        both = np.log(np.maximum(both, 1e-10 * size))
    return np.corrcoef(both)[0, 1]


def score(estimate, hotspots, genetic_map):
    widths = np.diff(estimate.knots)
    true_rates = np.diff(np.interp(estimate.knots, *genetic_map)) / widths * 1e6
    false_hotspots = 0
    for start, end in hotspots:
        is_near = np.abs(estimate.knots[:-1] - start) < 50 * np.median(widths)
        rate = np.diff(np.interp([start, end], *genetic_map))[0] / (end - start) * 1e6
        false_hotspots += rate < 2 * np.exp(np.log(true_rates[is_near] + 1e-4).mean())
    return {
        "r 1kb": correlation(estimate, genetic_map, 1000),
        "10kb": correlation(estimate, genetic_map, 10_000),
        "100kb": correlation(estimate, genetic_map, 100_000),
        "log 10kb": correlation(estimate, genetic_map, 10_000, of_logs=True),
        "covered": np.mean((estimate.lower <= true_rates) & (true_rates <= estimate.upper)),
        "hot": len(hotspots),
        "false": false_hotspots,
        "length": np.average(estimate.rates, weights=widths) / np.average(true_rates, weights=widths),
    }


def run(folder, options, genetic_map):
    """Run csd-rho on the sample in a folder. Returns its map, and its scores and costs by name."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        command = f"csd-rho sample.bcf {options} --threads 2 -o {{out}}.tsv --hotspots {scratch / 'hot.bed'}"
        wall, _, peak, result = measure(command, folder, scratch, 1)
        estimate = Estimate(result)
        hotspots = [line.split()[1:3] for line in (scratch / "hot.bed").read_text().splitlines()[1:]]
    return estimate, score(estimate, np.array(hotspots, int), genetic_map) | {"s": wall, "MB": peak}


def score_simulated(name, seed):
    scenario = SCENARIOS[name]
    folder = CACHE / f"rho-{name}-{seed}"
    genetic_map = scenario.genetic_map(seed)
    if not (folder / "complete").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write(scenario, seed, genetic_map, folder)
        (folder / "complete").touch()
    options = "--ne 10000" if scenario.array else "--mutation-rate 1.25e-8"
    if scenario.gaps == "masked":
        options += " --mask mask.bed"
    return run(folder, options, genetic_map)[1]


def score_real(seed):
    """Score the map of the real haplotypes against HapMap's, and plot the two."""
    import matplotlib.pyplot as plt

    study = datasets.real(seed, np.random.default_rng(seed))
    folder = CACHE / f"rho-real-{seed}"
    folder.mkdir(parents=True, exist_ok=True)
    write_sample(folder, study.sites, study.haplotypes.reshape(len(study.sites), -1, 2), phased=True)
    estimate, scores = run(folder, "--mutation-rate 1.25e-8", study.genetic_map)
    edges, true_cm, estimated_cm = windows(estimate, study.genetic_map, 10_000)
    canvas, panels = plt.subplots(2, figsize=(11, 4.6), sharex=True, sharey=True, layout="constrained")
    curves = [(estimated_cm, "csd-rho", "C0"), (true_cm, "HapMap", "C1")]
    for axes, (centimorgans, label, colour) in zip(panels, curves, strict=True):
        axes.stairs(centimorgans * 100, edges / 1e6, fill=True, color=colour)
        axes.set(ylabel=f"{label}, cM/Mb", xmargin=0)
    panels[1].set_xlabel("chromosome 20 (Mb), in windows of 10 kb")
    canvas.savefig(FIGURES / "rho-1000-genomes.png", dpi=90)
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", default="1,2,3", help="the scores are means over these seeds")
    parser.add_argument("scenarios", nargs="*", default=[*SCENARIOS, "real"])
    options = parser.parse_args()
    seeds = [int(seed) for seed in options.seeds.split(",")]
    print("scenario", *AVERAGED_SCORES, "lengths", sep="\t")
    for name in options.scenarios:
        runs = [score_real(seeds[0])] if name == "real" else [score_simulated(name, seed) for seed in seeds]
        means = [f"{np.mean([scores[column] for scores in runs]):.3g}" for column in AVERAGED_SCORES]
        lengths = " ".join(f"{scores['length']:.2f}" for scores in runs)
        print(f"{name:16}", *means, lengths, sep="\t", flush=True)


if __name__ == "__main__":
    main()
