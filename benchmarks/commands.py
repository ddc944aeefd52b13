"""Time every command and API function.

`sizes` runs each command on a tiny study, a base study, one ten times as long, and one with ten times the samples.
`forms` gives each command one study as VCF, bgzipped VCF, BCF and a pipe on one thread, and as BCF on two threads.
`api` times the functions of the Python API.
"""

import argparse
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import datasets
import msprime
import numpy as np
import running

from csdtools import api

# Each size has its number of independently simulated pieces of chromosome, and its number of study samples.
SIZES = {"tiny": (1, 5), "base": (20, 25), "long": (200, 25), "wide": (20, 250)}
PIECE_LENGTH = 500_000
REFERENCE_RATIO = 20  # reference samples per study sample
MUTATION_RATE = 1.25e-8
LOCUS_LENGTH = 16_000
# Each command has the name of its input file, and its other options.
COMMANDS = {
    "panel": ("reference", "-o {out}.csdp"),
    "impute": ("array_phased", "--reference reference.csdp -o {out}.bcf"),
    "phase": ("truth", "--ignore-phase -o {out}.bcf"),
    "likelihood": ("truth", "--reference reference.csdp -o {out}.tsv"),
    "rho": ("truth", "-o {out}.tsv"),
    "tmrca": ("truth", "-o {out}.tsv"),
    "trees": ("truth", "-o {out}.trees"),
    "trees --step 100000": ("truth", "-o {out}.tsv"),
    "trees --ibd-length 2": ("truth", "--ibd {out}.tsv"),
    "demography": ("truth", f"--mutation-rate {MUTATION_RATE} -o {{out}}.tsv"),
    "ancestry": ("array_phased", "--reference reference.csdp --demes reference_demes -o {out}.bcf"),
    "migration": ("truth", "--demes demes -o {out}.tsv"),
    "migration --report ancestry": ("truth", "--demes demes -o {out}.tsv"),
    "qc": ("truth", "--reference reference.csdp -o {out}.html"),
    "merge": ("first_batch", "second_batch.bcf -o {out}.bcf"),
    "histories": ("locus", "--most-histories 100000 -o {out}.tsv"),
    "chunk": ("reference", "-o {out}.tsv"),
    "ligate": ("reference", "-o {out}.bcf"),
    "compare": ("reference", "--truth reference.bcf -o {out}.tsv"),
}


def simulate_piece(samples, seed):
    """Simulate samples that alternate between two demes. The seed is also the piece's number along the chromosome."""
    trees = msprime.sim_ancestry(
        [msprime.SampleSet(1, sample % 2) for sample in range(samples)],
        demography=msprime.Demography.island_model([7500] * 2, 2e-4),
        sequence_length=PIECE_LENGTH,
        recombination_rate=1e-8,
        random_seed=seed,
    )
    trees = msprime.sim_mutations(trees, MUTATION_RATE, model="binary", random_seed=seed)
    positions = trees.sites_position.astype(int) + 1 + (seed - 1) * PIECE_LENGTH
    return positions, trees.genotype_matrix().astype(np.int8)


def write_locus(folder, samples, expected_sites):
    """Write the input of csd-histories, which is one locus that does not recombine."""
    trees = msprime.sim_ancestry(samples, sequence_length=LOCUS_LENGTH, random_seed=1)
    rate = expected_sites / LOCUS_LENGTH / trees.first().total_branch_length
    alleles = msprime.sim_mutations(trees, rate, discrete_genome=False, random_seed=1).genotype_matrix()
    records = (((position, "A", "G"), row, "|") for position, row in enumerate(alleles, 1))
    datasets.write_records(folder / "locus", [f"S{i}" for i in range(samples)], LOCUS_LENGTH, records)


def write_batches(folder, samples):
    """Write the inputs of csd-merge, by imputing each half of the study."""
    running.prepare("reference.csdp", folder)
    for name, first in ("first_batch", 0), ("second_batch", 1):
        names = ",".join(f"S{i}" for i in range(first, samples, 2))
        for extension in "bcf", "vcf.gz":
            command = f"csd-impute array_phased.bcf --reference reference.csdp --samples {names} -o {name}.{extension}"
            subprocess.run([*command.split(), "--quiet"], cwd=folder, check=True)


def study_folder(size):
    """Return the folder that holds the study of this size, and make the study first if it is not there."""
    pieces, samples = SIZES[size]
    folder = running.CACHE / f"commands-{size}"
    if not (folder / "demes").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(2) as pool:
            parts = pool.map(partial(simulate_piece, (REFERENCE_RATIO + 1) * samples), range(1, pieces + 1))
            positions, alleles = map(np.concatenate, zip(*parts, strict=True))
        np.savez(folder / "arrays", positions=positions, alleles=alleles)
        study = datasets.Study(
            sites=[(position, "A", "G") for position in positions],
            haplotypes=alleles,
            reference_samples=REFERENCE_RATIO * samples,
            typed_sites=125 * pieces,
            genetic_map=datasets.flat_map(pieces * PIECE_LENGTH, 1),
        )
        datasets.write_study(folder, study, np.random.default_rng(1))
        write_locus(folder, samples, expected_sites=(3 + pieces) / 2)
        write_batches(folder, samples)
        for name, prefix, count in ("reference_demes", "R", REFERENCE_RATIO * samples), ("demes", "S", samples):
            (folder / name).write_text("".join(f"{prefix}{i}\t{i % 2}\n" for i in range(count)))
    return folder


def cost(name, size, form="bcf", threads=2):
    """Run one command, and format its wall time and peak memory."""
    source, options = COMMANDS[name]
    folder = study_folder(size)
    if form == "vcf" and not (folder / f"{source}.vcf").exists():
        subprocess.run(["gzip", "-dk", f"{source}.vcf.gz"], cwd=folder, check=True)
    if name != "chunk":
        options += f" --threads {threads}"
    command = f"csd-{name} {source}.{form} {options}"
    if form == "pipe":
        command = f"sh -c 'cat {source}.bcf | csd-{name} - {options}'"
    running.prepare(command, folder)
    with tempfile.TemporaryDirectory() as scratch:
        wall, _, peak = running.measure_once(command, folder, Path(scratch))
    return f"{wall:.1f}, {peak:,.0f}"


def print_api_costs(size):
    def timed(name, call, *arguments, **options):
        start = time.perf_counter()
        result = call(*arguments, **options)
        running.print_row(name, size, f"{time.perf_counter() - start:.3f} s")
        return result

    _, samples = SIZES[size]
    folder = study_folder(size)
    arrays = np.load(folder / "arrays.npz")
    positions = arrays["positions"]
    reference, study = np.split(arrays["alleles"], [-2 * samples], axis=1)
    loci = api.Loci(positions, sequence=True)
    genotypes = np.sort(study.reshape(len(study), -1, 2))
    common = np.flatnonzero(np.abs(study.mean(axis=1) - 0.5) < 0.45)
    typed = common[::6]
    first_sites = common[:6]
    first_loci = api.Loci(positions[first_sites], sequence=False)
    rates = 7.5e-4, 6e-4  # θ and ρ
    panel = timed("Panel", api.Panel, reference, loci)
    timed("Panel.conditional", panel.conditional, study, *rates, threads=2)
    timed("Panel.genotypes", panel.genotypes, genotypes[:, :1], *rates)
    timed("Panel.decode", lambda: panel.decode(study[:, 0], *rates).intervals)
    timed("likelihood", api.likelihood, study, loci, *rates, "pac", orderings=2, threads=2)
    timed("phase", api.phase, genotypes, positions, threads=2)
    timed("impute", api.impute, genotypes[typed], positions[typed], reference, positions, threads=2)
    variants = timed("read_vcf", api.read_vcf, folder / "truth.bcf")
    timed("read_map", api.read_map, folder / "map.plink")
    demes = np.arange(samples) % 2
    timed("recombination_map", api.recombination_map, variants, threads=2)
    timed("tmrca", api.tmrca, variants, threads=2)
    timed("trees", api.trees, variants, genealogy=True, threads=2)
    timed("migration", api.migration, variants, demes=demes.tolist(), threads=2)
    timed("demography", api.demography, variants, mutation_rate=MUTATION_RATE, threads=2)
    donors = api.read_vcf(folder / "reference.bcf")
    array = api.read_vcf(folder / "array_phased.bcf")
    timed(
        "ancestry", api.ancestry, array, reference=donors, demes=np.tile(demes[:2], len(donors.samples) // 2), threads=2
    )
    timed("importance", api.importance, study[first_sites, :20], first_loci, 0.1, 6e-4, ess=100, threads=2)
    timed("Genealogy", lambda: api.Genealogy(study[first_sites[:1]], rooted=False).likelihood(1, threads=2))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["sizes", "forms", "api"])
    parser.add_argument("names", nargs="*", default=list(COMMANDS), help="the commands to time; all by default")
    parser.add_argument("--size", choices=SIZES, default="base", help="the study that `forms` uses")
    options = parser.parse_args()
    if options.part == "api":
        for size in "tiny", "base", "wide":
            print_api_costs(size)
        return
    if options.part == "forms":
        settings = [(options.size, form, 1) for form in ("vcf", "vcf.gz", "bcf", "pipe")] + [(options.size, "bcf", 2)]
    else:
        settings = [(size, "bcf", 2) for size in SIZES]
    for name in options.names:
        running.print_row(name, *(cost(name, *setting) for setting in settings))


if __name__ == "__main__":
    main()
