"""Score csd-rho on samples whose recombination map is known.

Each scenario changes one thing from the base case of 25 samples over 5 Mb, with an Ne of 10,000 and a mutation rate of
1.25e-8. Each seed uses a different part of the map. A reported hotspot is false if the true rate in it is less than
twice the geometric mean of the true rates around it. The scenarios `real-*` choose their samples from 502 Europeans,
and take HapMap's map for the truth. The scenario `real` uses them all, and draws docs/figures/rho-1000-genomes.png.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import datasets
import msprime
import numpy as np
from running import CACHE, measure

FIGURES = Path(__file__).parent.parent / "docs" / "figures"
AVERAGED_SCORES = "r 1kb", "10kb", "100kb", "log 10kb", "covered", "hot", "false", "CPU s", "MB"
BOTTLENECK = (200, 500, 0), (600, 10_000, 0)
CRASH = datasets.history(500, (200, 10_000, 0))
GROWTH = datasets.history(500_000, (1000, 5000, 0), growth=0.0046)


def human(length, seed):
    return datasets.hapmap([10, 15, 35, 42, 52, 2, 47][seed % 7] * 1_000_000, length)


def real_region(length, seed):
    return datasets.hapmap(0, length)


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
    mutation_rate: float = 1.25e-8
    conversions: float = 0  # tracts of 400 bases start at this rate per base
    is_real: bool = False
    cohort: int = 0  # the samples are chosen from so many,
    least_frequency: float = 0  # among which rarer variants were removed
    false_singletons: float = 0  # per base and haplotype
    scaffold: int = 0  # the sequence is cut into scaffolds of so many bases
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
SHORT = Scenario(length=3_000_000)
SHORT_FLAT = replace(SHORT, make_map=flat)
REAL = Scenario(real_region, is_real=True, cohort=502)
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
    "flat-growth": replace(FLAT, history=GROWTH),
    "flat-gaps": replace(FLAT, gaps="long"),
    "flat-mask": replace(FLAT, gaps="masked"),
    "flat-missing": replace(FLAT, missing=0.1),
    "flat-errors": replace(FLAT, errors=0.005),
    "flat-switches": replace(FLAT, switches=0.02),
    "flat-unphased": replace(FLAT, phased=False),
}
# These test the length of the map where a simple model does not describe the population or the calls.
HARDER = {
    "short": SHORT,
    "short-errors": replace(SHORT, errors=0.005),
    "short-singletons": replace(SHORT, false_singletons=5e-6),
    "short-structure": replace(SHORT, history=msprime.Demography.island_model([5000, 5000], 1e-4)),
    "short-growth": replace(SHORT, history=GROWTH),
    "short-european": replace(SHORT, history=datasets.european()),
    "short-crash": replace(SHORT, history=CRASH),
    "short-flat-crash": replace(SHORT_FLAT, history=CRASH),
    "short-filter": replace(SHORT, cohort=250, least_frequency=0.05),
    "short-scaffolds": replace(SHORT_FLAT, scaffold=10_000),
    "short-all-faults": replace(
        SHORT_FLAT, cohort=250, least_frequency=0.05, errors=0.005, missing=0.1, phased=False, scaffold=50_000
    ),
    "long-crash": Scenario(length=15_000_000, history=CRASH),
    "conversion": replace(
        FLAT, samples=20, length=300_000, history=datasets.history(200_000), mutation_rate=5e-9, conversions=4e-8
    ),
    "real-25": REAL,
    "real-filter-1": replace(REAL, least_frequency=0.01),
    "real-filter-5": replace(REAL, least_frequency=0.05),
}


def simulate(scenario, seed, genetic_map):
    """Return the positions, the [site, haplotype] alleles and any true trees of a scenario's cohort."""
    if scenario.is_real:
        study = datasets.real(seed, np.random.default_rng(seed))
        return np.array([site[0] for site in study.sites]), study.haplotypes, None
    knots, centimorgans = genetic_map
    demes = scenario.history.num_populations
    conversion = {"gene_conversion_rate": scenario.conversions, "gene_conversion_tract_length": 400}
    trees = msprime.sim_ancestry(
        dict(enumerate(np.bincount(np.arange(scenario.cohort or scenario.samples) % demes).tolist())),
        demography=scenario.history,
        recombination_rate=msprime.RateMap(position=knots, rate=np.diff(centimorgans) / np.diff(knots) / 100),
        model=datasets.SMC_PRIME if scenario.rate_factor > 1 else None,
        random_seed=seed,
        **(conversion if scenario.conversions else {}),
    )
    trees = msprime.sim_mutations(trees, rate=scenario.mutation_rate, random_seed=seed)
    is_biallelic = np.array([len(variant.alleles) == 2 for variant in trees.variants(copy=False)])
    haplotypes = trees.genotype_matrix().astype(np.int8)
    return trees.sites_position.astype(int)[is_biallelic] + 1, haplotypes[is_biallelic], trees


def write(scenario, seed, genetic_map, folder):
    """Simulate a scenario, write its sample and any mask into the folder, and return the true trees."""
    rng = np.random.default_rng(seed)
    positions, haplotypes, trees = simulate(scenario, seed, genetic_map)
    kept = np.abs(haplotypes.mean(axis=1) - 0.5) <= 0.5 - scenario.least_frequency
    size = 2 * scenario.samples
    positions = positions[kept]
    haplotypes = haplotypes[kept, :size]
    if scenario.false_singletons:
        count = round(scenario.false_singletons * scenario.length * size)
        false = np.setdiff1d(rng.integers(1, scenario.length, count), positions)
        places = np.searchsorted(positions, false)
        positions = np.insert(positions, places, false)
        haplotypes = np.insert(haplotypes, places, np.arange(size) == rng.integers(size, size=(len(false), 1)), axis=0)
    genotypes = haplotypes.reshape(len(positions), -1, 2)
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
    write_sample(folder, positions[kept], genotypes[kept], scenario.phased, scenario.scaffold)
    return trees


def write_sample(folder, positions, genotypes, phased, scaffold=0):
    """Write sample.bcf. A scaffold is named `s` and the number of bases before it."""
    cells = np.tile(np.frombuffer(b"\t0|0" if phased else b"\t0/0", np.uint8), (*genotypes.shape[:2], 1))
    cells[..., 1::2] = np.where(genotypes < 0, ord("."), ord("0") + (genotypes if phased else np.sort(genotypes)))
    offsets = (positions - 1) // scaffold * scaffold if scaffold else np.zeros_like(positions)
    contigs = [f"s{offset}" if scaffold else datasets.CONTIG for offset in offsets]
    columns = "#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"
    lines = [
        "##fileformat=VCFv4.2",
        *(f"##contig=<ID={contig}>" for contig in dict.fromkeys(contigs)),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "\t".join([*columns, *(f"S{i}" for i in range(genotypes.shape[1]))]),
    ]
    for contig, position, row in zip(contigs, positions - offsets, cells, strict=True):
        lines.append(f"{contig}\t{position}\t.\tA\tG\t.\t.\t.\tGT{row.tobytes().decode()}")
    subprocess.run(
        ["bcftools", "view", "-Ob", "-o", folder / "sample.bcf"], input="\n".join(lines).encode(), check=True
    )


class Estimate:
    """The map that csd-rho wrote. Its rows lie between consecutive `knots`, and its rates are in cM/Mb."""

    def __init__(self, path):
        starts, ends, rho, self.rates, lower_rho, upper_rho = np.loadtxt(path, usecols=range(1, 7), unpack=True)
        offsets = np.loadtxt(path, usecols=0, converters=lambda name: name.partition("s")[2] or 0)
        self.knots = np.append(starts + offsets, ends[-1] + offsets[-1])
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
        _, cpu, peak, result = measure(command, folder, scratch, 1)
        estimate = Estimate(result)
        hotspots = [line.split()[1:3] for line in (scratch / "hot.bed").read_text().splitlines()[1:]]
    return estimate, score(estimate, np.array(hotspots, int), genetic_map) | {"CPU s": cpu, "MB": peak}


def score_scenario(name, seed):
    scenario = (SCENARIOS | HARDER)[name]
    folder = CACHE / f"rho-{name}-{seed}"
    genetic_map = scenario.genetic_map(seed)
    if not (folder / "complete").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write(scenario, seed, genetic_map, folder)
        (folder / "complete").touch()
    options = "--ne 10000" if scenario.array else f"--mutation-rate {scenario.mutation_rate}"
    if scenario.gaps == "masked":
        options += " --mask mask.bed"
    return run(folder, options, genetic_map)[1]


def score_real(seed):
    """Score the map of the real haplotypes against HapMap's, and plot the two."""
    import matplotlib.pyplot as plt

    study = datasets.real(seed, np.random.default_rng(seed))
    folder = CACHE / f"rho-real-{seed}"
    folder.mkdir(parents=True, exist_ok=True)
    positions = np.array([site[0] for site in study.sites])
    write_sample(folder, positions, study.haplotypes.reshape(len(positions), -1, 2), phased=True)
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
    parser.add_argument("scenarios", nargs="*", default=[*SCENARIOS, *HARDER, "real"])
    options = parser.parse_args()
    seeds = [int(seed) for seed in options.seeds.split(",")]
    print("scenario", *AVERAGED_SCORES, "lengths", sep="\t")
    for name in options.scenarios:
        runs = [score_real(seeds[0])] if name == "real" else [score_scenario(name, seed) for seed in seeds]
        means = [f"{np.mean([scores[column] for scores in runs]):.3g}" for column in AVERAGED_SCORES]
        lengths = " ".join(f"{scores['length']:.2f}" for scores in runs)
        print(f"{name:16}", *means, lengths, sep="\t", flush=True)


if __name__ == "__main__":
    main()
