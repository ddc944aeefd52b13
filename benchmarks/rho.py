"""csd-rho on samples with a known map: python benchmarks/rho.py [--seeds 1,2,3] [SCENARIO ...]

Scenarios change one thing from 25 samples over 5 Mb, with Ne 10,000 and a mutation rate of 1.25e-8. Each seed has
another part of the map. A hotspot is false if the true rate in it is under twice the true geometric mean around it.
The scenario `real` also draws docs/figures/rho-1000-genomes.png.
"""

import argparse
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import datasets
import numpy as np
from running import CACHE, measure

FIGURES = Path(__file__).parent.parent / "docs" / "figures"
BOTTLENECK = (200, 500, 0), (600, 10_000, 0)


def human(length, seed):
    return datasets.hapmap([10, 15, 35, 42, 52, 2, 47][seed % 7] * 1_000_000, length)


def flat(length, seed):
    return datasets.flat_map(length, 1)


def spiky(length, seed):
    """Nothing of HapMap's: a background that changes every 100 kb, and a hotspot of 2 kb in every 50 kb or so."""
    random, cells = np.random.default_rng(seed), length // 2000
    rates = np.repeat(random.gamma(3, 0.1, cells // 50 + 1), 50)[:cells]
    rates += (random.random(cells) < 0.04) * random.lognormal(2.5, 0.8, cells)
    return np.arange(cells + 1) * 2000, np.append(0, np.cumsum(rates * 0.002))


def lonely(length, seed):
    """Five hotspots of 2 kb, at 10 to 80 times an even background."""
    places = np.sort([0, length, *np.add.outer(np.arange(5) * length // 5 + 400_000, [0, 2000]).ravel()])
    rates = np.array([0.5, 5, 0.5, 10, 0.5, 20, 0.5, 30, 0.5, 40, 0.5])
    return places, np.append(0, np.cumsum(rates * np.diff(places) / 1e6))


def rolling(length, seed):
    """No hotspots, as in a fly: a rate that wanders over a factor of ten."""
    places = np.linspace(0, length, 501)
    rates = np.exp(1.15 * np.sin(places[1:] / length * 15 + seed))
    return places, np.append(0, np.cumsum(rates * np.diff(places) / 1e6))


@dataclass(frozen=True)
class Scenario:
    shape: object = human
    times: float = 1  # the shape's rates
    samples: int = 25
    length: int = 5_000_000
    history: object = field(default_factory=lambda: datasets.history(10_000))
    phased: bool = True
    missing: float = 0
    errors: float = 0  # per allele
    switches: float = 0  # per heterozygote
    gaps: str = ""  # a third of the bases have no records: in long gaps, or in short ones that a mask lists
    array: bool = False


FLAT = Scenario(flat)
SCENARIOS = {
    "human": Scenario(),
    "unphased": Scenario(phased=False),
    "spiky": Scenario(spiky),
    "lonely": Scenario(lonely),
    "fly": Scenario(rolling, length=300_000, history=datasets.history(200_000)),
    "ratio-0.1": Scenario(times=0.08),
    "ratio-10": Scenario(times=8),
    "flat-ratio-0.1": replace(FLAT, times=0.125),
    "flat-ratio-10": replace(FLAT, times=12.5),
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
    random, model = np.random.default_rng(seed), datasets.SMC_PRIME if scenario.times > 1 else None
    study = datasets.simulate(seed, scenario.history, genetic_map, 1.25e-8, scenario.samples, 0, 0, model)
    positions, genotypes = (
        np.array([site[0] for site in study.sites]),
        study.haplotypes.reshape(len(study.sites), -1, 2),
    )
    kept = np.ones(len(positions), bool)
    if scenario.gaps:
        period = 6000 if scenario.gaps == "masked" else 600_000
        kept = (positions - 1) % period // (period // 3) != 1
        starts = range(period // 3, scenario.length, period)
        (folder / "mask.bed").write_text("".join(f"20\t{start}\t{start + period // 3}\n" for start in starts))
    if scenario.array:
        kept = (np.abs(genotypes.mean(axis=(1, 2)) - 0.5) < 0.45) & (random.random(len(positions)) < 0.4)
    genotypes = genotypes ^ (random.random(genotypes.shape) < scenario.errors)
    switched = (genotypes[..., 0] != genotypes[..., 1]) & (random.random(genotypes.shape[:2]) < scenario.switches)
    genotypes = np.where(np.cumsum(switched, axis=0)[..., None] % 2, genotypes[..., ::-1], genotypes)
    genotypes[random.random(genotypes.shape[:2]) < scenario.missing] = -1
    write_sample(
        folder, [site for site, keep in zip(study.sites, kept, strict=True) if keep], genotypes[kept], scenario
    )
    return study.trees


def write_sample(folder, sites, genotypes, scenario):
    genotypes, mark = (genotypes, "|") if scenario.phased else (np.sort(genotypes), "/")
    records = ((site, own.ravel(), mark) for site, own in zip(sites, genotypes, strict=True))
    datasets.write_records(folder / "sample", [f"S{i}" for i in range(genotypes.shape[1])], 63_025_520, records)


def windows(knots, table, genetic_map, size):
    """Their edges, and the true and the estimated cM in each."""
    edges = np.arange(np.ceil(knots[0] / size), knots[-1] // size + 1) * size
    estimate = np.append(0, np.cumsum(table[3] * np.diff(knots) / 1e6))
    return edges, np.diff(np.interp(edges, *genetic_map)), np.diff(np.interp(edges, knots, estimate))


def score(table, hotspots, genetic_map):
    knots, figures = np.append(table[0], table[1, -1]), []
    for size in 1000, 10_000, 100_000:
        both = np.array(windows(knots, table, genetic_map, size)[1:])
        if np.ptp(both[0]) < 1e-6 * both[0].mean():
            figures += [np.nan] * 2
        else:
            figures += [np.corrcoef(both)[0, 1], np.corrcoef(np.log(np.maximum(both, 1e-10 * size)))[0, 1]]
    truth = np.diff(np.interp(knots, *genetic_map)) / np.diff(knots) * 1e6
    lower, upper = table[4:] * table[3] / table[2]
    false = 0
    for start, end in hotspots:
        around = np.abs(table[0] - start) < 50 * np.median(np.diff(knots))
        rate = np.diff(np.interp([start, end], *genetic_map))[0] / (end - start) * 1e6
        false += rate < 2 * np.exp(np.log(truth[around] + 1e-4).mean())
    length = np.average(table[3], weights=np.diff(knots)) / np.average(truth, weights=np.diff(knots))
    return [*figures[::2], figures[3], length, np.mean((lower <= truth) & (truth <= upper)), len(hotspots), false]


def run(folder, options, genetic_map):
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        command = f"csd-rho sample.bcf {options} --threads 2 -o {{out}}.tsv --hotspots {scratch / 'hot.bed'}"
        wall, _, peak, result = measure(command, folder, scratch, 1)
        table = np.loadtxt(result, usecols=range(1, 7), unpack=True)
        hotspots = [line.split()[1:3] for line in (scratch / "hot.bed").read_text().splitlines()[1:]]
    return table, [*score(table, np.array(hotspots, int), genetic_map), wall, peak]


def simulated(name, seed):
    scenario, folder = SCENARIOS[name], CACHE / f"rho-{name}-{seed}"
    positions, centimorgans = scenario.shape(scenario.length, seed)
    genetic_map = positions, centimorgans * scenario.times
    if not (folder / "complete").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write(scenario, seed, genetic_map, folder)
        (folder / "complete").touch()
    options = "--ne 10000" if scenario.array else "--mutation-rate 1.25e-8"
    return run(folder, options + " --mask mask.bed" * (scenario.gaps == "masked"), genetic_map)[1]


def real(name, seed):
    import matplotlib.pyplot as plt

    study, folder = datasets.real(seed, np.random.default_rng(seed)), CACHE / f"rho-{name}-{seed}"
    folder.mkdir(parents=True, exist_ok=True)
    write_sample(folder, study.sites, study.haplotypes.reshape(len(study.sites), -1, 2), Scenario())
    table, figures = run(folder, "--mutation-rate 1.25e-8", study.genetic_map)
    edges, truth, estimate = windows(np.append(table[0], table[1, -1]), table, study.genetic_map, 10_000)
    canvas, panels = plt.subplots(2, figsize=(11, 4.6), sharex=True, sharey=True, layout="constrained")
    for axes, rates, label, colour in zip(panels, (estimate, truth), ("csd-rho", "HapMap"), ("C0", "C1"), strict=True):
        axes.stairs(rates * 100, edges / 1e6, fill=True, color=colour)
        axes.set(ylabel=f"{label}, cM/Mb", xmargin=0)
    panels[1].set_xlabel("chromosome 20 (Mb), in windows of 10 kb")
    canvas.savefig(FIGURES / "rho-1000-genomes.png", dpi=90)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", default="1,2,3")
    parser.add_argument("scenarios", nargs="*", default=[*SCENARIOS, "real"])
    options = parser.parse_args()
    print("scenario", "r 1kb", "10kb", "100kb", "log 10kb", "covered", "hot", "false", "s", "MB", "lengths", sep="\t")
    for name in options.scenarios:
        seeds = [int(seed) for seed in options.seeds.split(",")][: 1 if name == "real" else None]
        figures = np.array([(real if name == "real" else simulated)(name, seed) for seed in seeds])
        means = [f"{value:.3g}" for value in np.delete(figures.mean(axis=0), 4)]
        print(f"{name:16}", *means, " ".join(f"{length:.2f}" for length in figures[:, 4]), sep="\t", flush=True)


if __name__ == "__main__":
    main()
