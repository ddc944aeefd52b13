"""Accuracy of csd-demography: python benchmarks/demography.py FOLDER [--histories ...] [--spoilt ...] [--seeds ...]

It needs stdpopsim, and csd-demography on the PATH. Each history is simulated once for 100 unphased samples, on ten
chromosomes with an even rate of recombination, and kept in FOLDER. The error is the root mean square of the log of the
size over the true one. It is taken at 60 times, evenly in log time from 0.005 to 2.5 times the mean time of a pair.
"""

import argparse
import itertools
import json
import resource
import subprocess
from pathlib import Path

import msprime
import numpy as np
import stdpopsim

CHROMOSOMES = 10
SAMPLES = 100
# Each has a species, a model, rates of mutation and recombination, and the bases that give a pair 20,000 differences.
HISTORIES = {
    "constant": ("HomSap", None, 1.25e-8, 1e-8, 40e6),
    "zigzag": ("HomSap", "Zigzag_1S14", 1.25e-8, 1e-8, 20e6),
    "africa": ("HomSap", "Africa_1T12", 2.36e-8, 1e-8, 22e6),
    "cattle": ("BosTau", "HolsteinFriesian_1M13", 9.4e-9, 1e-8, 20e6),
    "mouse": ("MusMus", "DomesticusEurope_1F22", 5.7e-9, 5.6e-9, 12e6),
    "cress": ("AraTha", "SouthMiddleAtlas_1D17", 7.1e-9, 8e-10, 5e6),
    "fly": ("DroMel", "African3Epoch_1S16", 8.4e-9, 2e-8, 1.1e6),
}
SPOILT = "clean", "map", "mac3", "maf1", "maf5", "miscalls", "missing", "lines", "selfing", "scaffolds", "masked"


def demography_of(name):
    species, model, *_ = HISTORIES[name]
    if model is None:
        return msprime.Demography.isolated_model([10_000])
    return stdpopsim.get_species(species).get_demographic_model(model).model


def simulated(folder, name, seed):
    """Return positions along the chromosomes laid end to end, and the alleles as [site, haplotype]."""
    path = folder / f"{name}-{seed}.npz"
    if not path.exists():
        _, _, mutation_rate, rate, bases = HISTORIES[name]
        length = int(bases / CHROMOSOMES)
        demography = demography_of(name)
        positions = []
        alleles = []
        for number in range(CHROMOSOMES):
            trees = msprime.sim_ancestry(
                {demography.populations[0].name: SAMPLES},
                demography=demography,
                sequence_length=length,
                recombination_rate=rate,
                random_seed=100 * seed + number,
            )
            trees = msprime.sim_mutations(trees, mutation_rate, model="binary", random_seed=100 * seed + number)
            positions.append(trees.sites_position.astype(int) + number * length)
            alleles.append(trees.genotype_matrix().astype(np.uint8))
        np.savez(path, positions=np.concatenate(positions), alleles=np.packbits(np.vstack(alleles), axis=1))
    saved = np.load(path)
    return saved["positions"], np.unpackbits(saved["alleles"], axis=1).astype(np.int8)


def write_input(stem, name, positions, cohort, samples, spoilt, random):
    """Write a VCF as a pipeline may have spoilt it, and return the options that go with it."""
    _, _, _, rate, bases = HISTORIES[name]
    length = int(bases / (500 if spoilt == "scaffolds" else CHROMOSOMES))
    alleles = cohort[:, : 2 * samples].copy()
    is_kept = np.ones(len(positions), bool)
    options = []
    if spoilt == "map":
        rows = (f"{chrom} . {100 * rate * bp} {bp}\n" for chrom in range(1, CHROMOSOMES + 1) for bp in (1, length))
        Path(f"{stem}.map").write_text("".join(rows))
        options = ["--map", f"{stem}.map"]
    elif spoilt == "mac3":
        is_kept = np.abs(alleles.sum(axis=1) - samples) <= samples - 3
    elif spoilt.startswith("maf"):
        is_kept = np.abs(cohort.mean(axis=1) - 0.5) < 0.5 - int(spoilt[3:]) / 100
    elif spoilt == "miscalls":  # Each sample gets one false heterozygote in 100 kb.
        false = np.setdiff1d(random.integers(bases, size=int(samples * bases / 1e5)), positions)
        carriers = np.arange(2 * samples) == random.integers(2 * samples, size=(len(false), 1))
        alleles = np.insert(alleles, np.searchsorted(positions, false), carriers, axis=0)
        positions = np.union1d(positions, false)
        is_kept = np.ones(len(positions), bool)
    elif spoilt == "missing":
        alleles[random.random((len(positions), samples)).repeat(2, axis=1) < 0.1] = -2
    elif spoilt in ("lines", "selfing"):  # With selfing, half of each sample is autozygous, in tracts of 1 Mb.
        is_inbred = random.random((int(bases / 1e6) + 1, samples)) < (1 if spoilt == "lines" else 0.5)
        alleles[:, 1::2] = np.where(is_inbred[positions // 10**6], alleles[:, ::2], alleles[:, 1::2])
    elif spoilt == "masked":
        is_kept = positions % length % 10_000 >= 3_000
        places = itertools.product(range(1, CHROMOSOMES + 1), range(0, length, 10_000))
        Path(f"{stem}.bed").write_text("".join(f"{chrom}\t{start}\t{start + 3_000}\n" for chrom, start in places))
        options = ["--mask", f"{stem}.bed"]
    is_kept &= (alleles == 1).any(axis=1) & (alleles == 0).any(axis=1)
    calls = np.array([b"\t./.", b"\t0/0", b"\t0/1", b"\t1/1"])[(alleles[:, ::2] + alleles[:, 1::2] + 1).clip(0)]
    with Path(f"{stem}.vcf").open("wb") as file:
        file.write(b'##fileformat=VCFv4.2\n##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n')
        columns = ["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *(f"S{i}" for i in range(samples))]
        file.write("\t".join(columns).encode() + b"\n")
        for position, row in zip(positions[is_kept].tolist(), calls[is_kept], strict=True):
            fixed = b"%d\t%d\t.\tA\tG\t.\tPASS\t.\tGT" % (position // length + 1, position % length + 1)
            file.write(fixed + row.tobytes() + b"\n")
    return [*options, *["--data", "sequence"] * (samples == 1)]


def truth_of(name):
    debugger = demography_of(name).debug()
    fine = np.geomspace(0.01, 1e8, 3000)
    hazards = np.diff(fine, prepend=0) / (2 * debugger.population_size_trajectory(fine)[:, 0])
    times = np.geomspace(0.005, 2.5, 60) * np.trapezoid(np.exp(-np.cumsum(hazards)), fine)
    return times, debugger.population_size_trajectory(times)[:, 0]


def measure(folder, name, samples, spoilt, seed):
    stem = folder / f"{name}-{seed}-{samples}-{spoilt}"
    options = write_input(stem, name, *simulated(folder, name, seed), samples, spoilt, np.random.default_rng(seed))
    command = ["csd-demography", f"{stem}.vcf", "--mutation-rate", str(HISTORIES[name][2]), "-o", f"{stem}.tsv"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    if subprocess.run([*command, *options, "--quiet", "--summary", f"{stem}.json"], check=False).returncode:
        return np.full(3, np.nan), {}
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    starts, *columns = np.loadtxt(f"{stem}.tsv", skiprows=1, usecols=(1, 3, 4, 5), unpack=True)
    times, truth = truth_of(name)
    size, lower, upper = np.array(columns)[:, np.searchsorted(starts, times, "right") - 1]
    error = np.sqrt(np.mean(np.log(size / truth) ** 2))
    figures = error, np.mean((lower <= truth) & (truth <= upper)), seconds
    return figures, json.loads(Path(f"{stem}.json").read_text())["fitted"][0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--histories", nargs="+", choices=HISTORIES, default=list(HISTORIES))
    parser.add_argument("--samples", nargs="+", type=int, default=[1, 10, 100])
    parser.add_argument("--spoilt", nargs="+", choices=SPOILT, default=["clean"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[11, 12])
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print("history", "samples", "input", "log error", "coverage", "CPU s", "first fit", sep="\t")
    for case in itertools.product(arguments.histories, arguments.samples, arguments.spoilt):
        figures, fits = zip(*(measure(arguments.folder, *case, seed) for seed in arguments.seeds), strict=True)
        print(*case, *(f"{mean:.2f}" for mean in np.mean(figures, axis=0)), fits[0], sep="\t", flush=True)


if __name__ == "__main__":
    main()
