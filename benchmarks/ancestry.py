"""Measure csd-ancestry on simulated mixtures, whose haplotypes are pieced together from those of known sources.

Each line gives means over the seeds: the share of wrong calls, the r² of the probabilities, the fitted generations
over those that the true tracts show, and the CPU seconds and peak memory. `gap` is the largest difference, in any tenth
of probability, between the mean claim and the share that is right, with the seeds pooled. `unknown` counts the runs
that report a source with no panel, and `mixed` the reference samples that were set aside.
"""

import argparse
import json
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msprime
import numpy as np
import pysam
import tskit
from isal import igzip

FOLDER = Path("build/benchmarks/ancestry")
ARRAY_SPACING = 3300
SCORED_SITES = 300


@dataclass(frozen=True)
class Scenario:
    panels: tuple[int, ...] = 50, 50  # Each source has this many reference samples.
    proportions: tuple[float, ...] = 0.5, 0.5  # A source beyond the panels has none.
    split: int = 2000
    generations: int = 10
    drift: int = 0  # The sources left the populations of their panels this many generations ago.
    targets: int = 100
    length: int = 15_000_000
    is_array: bool = True
    is_phased: bool = True
    miscalls: float = 0
    missing: float = 0
    mixed: int = 0  # This many samples of the first panel are admixed like the targets.


THREE = {"panels": (50, 50, 50), "proportions": (0.2, 0.5, 0.3)}
SCENARIOS = {
    "plain": Scenario(**THREE),
    "unphased": Scenario(**THREE, is_phased=False),
    "100-generations": Scenario(**THREE, generations=100),
    "miscalls": Scenario(**THREE, miscalls=0.005, missing=0.03),
    "mixed-references": Scenario(**THREE, mixed=5),
    "no-panel": Scenario(proportions=(0.3, 0.5, 0.2)),
    "five-sources": Scenario((50,) * 5, (0.1, 0.15, 0.2, 0.25, 0.3)),
    "uneven": Scenario((5, 20), (0.9, 0.1), generations=20),
    "uneven-sequence": Scenario((5, 20), (0.9, 0.1), generations=20, is_array=False),
    "split-500": Scenario(split=500),
    "split-500-sequence": Scenario(split=500, is_array=False),
    "split-500-uneven": Scenario((10, 50), (0.7, 0.3), split=500),
    "drifted": Scenario(drift=300),
}
LARGE = {
    f"biobank-{megabases}": Scenario((3334, 3333, 3333), (0.2, 0.5, 0.3), targets=10_000, length=megabases * 10**6)
    for megabases in (20, 40, 80)
}


@cache
def populations(count, split, drift, reference, length, seed):
    """Simulate the samples of each panel, each followed by 50 more of its source."""
    history = msprime.Demography()
    history.add_population(name="root", initial_size=10_000)
    names = [f"P{number}" for number in range(count)]
    samples = []
    for name in names:
        history.add_population(name=name, initial_size=10_000)
        if drift:
            history.add_population(name=f"{name}_source", initial_size=10_000)
            history.add_mass_migration(drift, source=f"{name}_source", dest=name, proportion=1)
        samples += [msprime.SampleSet(reference, name), msprime.SampleSet(50, f"{name}_source" if drift else name)]
    history.add_population_split(split, derived=names, ancestral="root")
    options = {"demography": history, "sequence_length": length, "recombination_rate": 1e-8, "random_seed": seed}
    trees = msprime.sim_ancestry(samples, **options)
    return msprime.sim_mutations(trees, 1.25e-8, model="binary", random_seed=seed)


def alleles_of(scenario, seed, random):
    """Return the positions, and the alleles as [site, population, haplotype]."""
    count = len(scenario.proportions)
    # A long chromosome repeats one simulation.
    length = min(scenario.length, 20_000_000)
    trees = populations(count, scenario.split, scenario.drift, max(*scenario.panels, 50), length, seed)
    sites = np.arange(trees.num_sites)
    variant = tskit.Variant(trees)

    def row(site):
        variant.decode(site)
        return variant.genotypes.astype(np.int8)

    if scenario.is_array:
        common = [site for site in sites if abs(row(site).mean() - 0.5) < 0.45]
        sites = np.sort(random.choice(common, length // ARRAY_SPACING, replace=False))
    alleles = np.array(list(map(row, sites))).reshape(len(sites), count, -1)
    repeats = range(scenario.length // length)
    positions = np.concatenate([trees.sites_position[sites].astype(int) + 1 + length * repeat for repeat in repeats])
    return positions, np.concatenate([alleles] * len(repeats))


def mosaics(scenario, positions, pool, count, random):
    """Return the alleles and the sources of admixed haplotypes, as [site, haplotype]."""
    alleles, sources = np.empty((2, count, len(positions)), np.int8)
    for haplotype in range(count):
        breaks = np.sort(
            random.uniform(0, scenario.length, random.poisson(scenario.generations * scenario.length / 1e8))
        )
        draws = random.choice(len(scenario.proportions), len(breaks) + 1, p=scenario.proportions)
        sources[haplotype] = draws[np.searchsorted(breaks, positions)]
        alleles[haplotype] = pool[np.arange(len(positions)), sources[haplotype], haplotype % pool.shape[2]]
    return alleles.T, sources.T


def write_vcf(path, prefix, positions, alleles, is_phased=True):
    names = [f"{prefix}{sample}" for sample in range(alleles.shape[1] // 2)]
    cells = np.tile(np.frombuffer(b"\t0|0" if is_phased else b"\t0/0", np.uint8), (len(names), 1))
    with igzip.open(path, "wb", compresslevel=1) as file:
        file.write(b'##fileformat=VCFv4.2\n##contig=<ID=1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="GT">\n')
        file.write("\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *names]).encode() + b"\n")
        for position, row in zip(positions, alleles, strict=True):
            pairs = row.reshape(-1, 2) if is_phased else np.sort(row.reshape(-1, 2))
            cells[:, 1::2] = np.where(pairs < 0, ord("."), ord("0") + pairs)
            file.write(b"1\t%d\t.\tA\tG\t.\t.\t.\tGT%b\n" % (position, cells.tobytes()))


def prepare(name, scenario, seed):
    folder = FOLDER / f"{name}-{seed}"
    if (folder / "truth.npz").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    positions, alleles = alleles_of(scenario, seed, random)
    panel = np.hstack([alleles[:, deme, : 2 * size] for deme, size in enumerate(scenario.panels)])
    panel[:, : 2 * scenario.mixed], _ = mosaics(scenario, positions, alleles, 2 * scenario.mixed, random)
    if scenario.mixed:  # The haplotypes that the mixed samples were made of leave the other panels.
        panel = np.delete(panel, np.add.outer(2 * np.cumsum(scenario.panels)[:-1], range(2 * scenario.mixed)), axis=1)
    sizes = [size - scenario.mixed * bool(deme) for deme, size in enumerate(scenario.panels)]
    target, sources = mosaics(scenario, positions, alleles[..., -100:], 2 * scenario.targets, random)
    if scenario.miscalls:
        target ^= random.random(target.shape) < scenario.miscalls
        target[np.repeat(random.random((len(target), scenario.targets)) < scenario.missing, 2, axis=1)] = -1
    write_vcf(folder / "panel.vcf.gz", "R", positions, panel)
    write_vcf(folder / "target.vcf.gz", "S", positions, target, scenario.is_phased)
    subprocess.run(["csd-panel", "panel.vcf.gz", "-o", "panel.csdp", "--quiet"], cwd=folder, check=True)
    (folder / "demes.tsv").write_text(
        "".join(f"R{i}\tP{deme}\n" for i, deme in enumerate(np.repeat(range(len(sizes)), sizes)))
    )
    proportions = np.bincount(sources.ravel()) / sources.size
    morgans = sources.shape[1] * np.ptp(positions) / 1e8
    generations = np.count_nonzero(np.diff(sources, axis=0)) / morgans / (1 - proportions @ proportions)
    scored = np.linspace(0, len(positions) - 1, SCORED_SITES).astype(int)
    np.savez(folder / "truth.npz", positions=positions[scored], sources=sources[scored], generations=generations)
    return folder


def run(folder, scenario):
    """Return the summary, and the probabilities and the truth as [site, sample, haplotype, source]."""
    options = "--reference panel.csdp --demes demes.tsv --threads 2 -o out.bcf -W --summary summary.json --quiet"
    # If the shell did not stay, the command would inherit the peak memory of this process.
    subprocess.run(f"csd-ancestry target.vcf.gz {options} && true", shell=True, cwd=folder, check=True)
    truth = np.load(folder / "truth.npz")
    with pysam.VariantFile(folder / "out.bcf") as file:
        file.subset_samples(list(file.header.samples)[:200])
        records = (next(file.fetch("1", position - 1, position)) for position in truth["positions"])
        claims = np.array([[(cell["ANP1"], cell["ANP2"]) for cell in record.samples.values()] for record in records])
    width = max(claims.shape[3], len(scenario.proportions))
    claims = np.pad(claims, [(0, 0)] * 3 + [(0, width - claims.shape[3])])
    sources = truth["sources"].reshape(len(claims), -1, 2)[:, : claims.shape[1]]
    summary = json.loads((folder / "summary.json").read_text())
    return (
        summary
        | {"age": max(fit.get("generations_since_admixture", 0) for fit in summary["fitted"]) / truth["generations"]},
        claims,
        np.eye(width)[sources],
    )


def measure(name, scenario, seeds):
    rows = []
    tenths = np.zeros((3, 10))
    for seed in seeds:
        summary, claims, truth = run(prepare(name, scenario, seed), scenario)
        calls = np.eye(claims.shape[3])[claims.argmax(axis=3)]
        if not scenario.is_phased:  # The haplotypes are not those of the truth, so only their sum can be scored.
            calls, claims, truth = (values.mean(axis=2, keepdims=True) for values in (calls, claims, truth))
        wrong = 100 * np.abs(calls - truth).sum(axis=3).mean() / 2
        r2 = np.corrcoef(claims.ravel(), truth.ravel())[0, 1] ** 2
        found = "source with no panel" in summary, summary["counts"].get("mixed_reference_samples_left_out", 0)
        rows.append([wrong, r2, summary["age"], summary["cpu_seconds"], summary["peak_mb"], *found])
        tenth = np.minimum(10 * claims.ravel() + 1e-6, 9).astype(int)
        tenths += [np.bincount(tenth, weights, 10) for weights in (None, claims.ravel(), truth.ravel())]
    gaps = (tenths[2] - tenths[1]) / tenths[0].clip(1)
    means = np.mean(rows, axis=0)
    line = "{:20}{:8.2f}{:8.3f}{:8.2f}{:8.1f}{:8.0f}{:8.0f}{:8.0f}{:8.3f}"
    print(line.format(name, *means[:5], *np.sum(rows, axis=0)[5:], np.abs(gaps).max()))
    print("    share right less the claim, by tenth:", *(f"{gap:+.2f}" for gap in gaps), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=11)
    parser.add_argument("scenarios", nargs="*", default=SCENARIOS, help=", ".join(SCENARIOS | LARGE))
    options = parser.parse_args()
    print(" " * 20, *(f"{name:>7}" for name in ("wrong %", "r²", "age", "CPU s", "MB", "unknown", "mixed", "gap")))
    for name in options.scenarios:
        measure(name, (SCENARIOS | LARGE)[name], range(options.first_seed, options.first_seed + options.seeds))


if __name__ == "__main__":
    main()
