"""Time every command and API function: python benchmarks/commands.py sizes|forms|api [NAME ...]

`sizes` runs each command on a tiny study, a base one, one ten times as long, and one with ten times the samples.
`forms` runs it on one of these as VCF, bgzipped VCF, BCF and a pipe, on one thread, and as BCF on two.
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

SIZES = {"tiny": (1, 5), "base": (20, 25), "long": (200, 25), "wide": (20, 250)}  # pieces, and study samples
PIECE, REFERENCE_RATIO, RATE = 500_000, 20, 1.25e-8
COMMANDS = {  # the input, and the rest
    "panel": ("reference", "-o {out}.csdp"),
    "impute": ("array_phased", "--reference reference.csdp -o {out}.bcf"),
    "phase": ("truth", "--ignore-phase -o {out}.bcf"),
    "likelihood": ("truth", "--reference reference.csdp -o {out}.tsv"),
    "rho": ("truth", "-o {out}.tsv"),
    "tmrca": ("truth", "-o {out}.tsv"),
    "trees": ("truth", "--step 100000 -o {out}.trees"),
    "migration": ("truth", "--demes demes -o {out}.tsv"),
    "migration --report ancestry": ("truth", "--demes demes -o {out}.tsv"),
    "histories": ("locus", "--most-histories 100000 -o {out}.tsv"),
    "chunk": ("reference", "-o {out}.tsv"),
    "ligate": ("reference", "-o {out}.bcf"),
    "compare": ("reference", "--truth reference.bcf -o {out}.tsv"),
}


def piece(samples, seed):
    """Two demes, whose samples alternate."""
    history, sets = (
        msprime.Demography.island_model([7500] * 2, 2e-4),
        [msprime.SampleSet(1, 0), msprime.SampleSet(1, 1)],
    )
    trees = msprime.sim_ancestry(
        (sets * samples)[:samples], demography=history, sequence_length=PIECE, recombination_rate=1e-8, random_seed=seed
    )
    trees = msprime.sim_mutations(trees, RATE, model="binary", random_seed=seed)
    return trees.sites_position.astype(int) + 1 + (seed - 1) * PIECE, trees.genotype_matrix().astype(np.int8)


def folder_of(size):
    (pieces, samples), folder = SIZES[size], running.CACHE / f"commands-{size}"
    if not (folder / "demes").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(2) as pool:
            parts = pool.map(partial(piece, (REFERENCE_RATIO + 1) * samples), range(1, pieces + 1))
            positions, alleles = map(np.concatenate, zip(*parts, strict=True))
        np.savez(folder / "arrays", positions=positions, alleles=alleles)
        sites, genetic_map = [(at, "A", "G") for at in positions], datasets.flat_map(pieces * PIECE, 1)
        study = datasets.Study(sites, alleles, REFERENCE_RATIO * samples, 125 * pieces, genetic_map)
        datasets.write_study(folder, study, np.random.default_rng(1))
        trees = msprime.sim_ancestry(samples, sequence_length=16_000, random_seed=1)
        rate = (3 + pieces) / 2 / 16_000 / trees.first().total_branch_length
        locus = msprime.sim_mutations(trees, rate, discrete_genome=False, random_seed=1).genotype_matrix()
        records = (((at, "A", "G"), row, "|") for at, row in enumerate(locus, 1))
        datasets.write_records(folder / "locus", [f"S{i}" for i in range(samples)], 16_000, records)
        (folder / "demes").write_text("".join(f"S{i}\t{i % 2}\n" for i in range(samples)))
    return folder


def cost(name, size, form="bcf", threads=2):
    (source, rest), folder = COMMANDS[name], folder_of(size)
    if form == "vcf" and not (folder / f"{source}.vcf").exists():
        subprocess.run(["gzip", "-dk", f"{source}.vcf.gz"], cwd=folder, check=True)
    rest += f" --threads {threads}" * (name != "chunk")
    line = f"csd-{name} {source}.{form} {rest}"
    if form == "pipe":
        line = f"sh -c 'cat {source}.bcf | csd-{name} - {rest}'"
    running.prepare(line, folder)
    with tempfile.TemporaryDirectory() as scratch:
        wall, _, peak = running.measure_once(line, folder, Path(scratch))
    return f"{wall:.1f} s, {peak:,.0f} MB"


def api_costs(size):
    def timed(name, call, *arguments, **options):
        start, result = time.perf_counter(), call(*arguments, **options)
        print(f"| {name} | {size} | {time.perf_counter() - start:.3f} s |", flush=True)
        return result

    arrays, samples = np.load(folder_of(size) / "arrays.npz"), SIZES[size][1]
    positions, (reference, study) = arrays["positions"], np.split(arrays["alleles"], [-2 * samples], axis=1)
    loci, genotypes = api.Loci(positions, sequence=True), np.sort(study.reshape(len(study), -1, 2))
    common = np.flatnonzero(np.abs(study.mean(axis=1) - 0.5) < 0.45)
    typed, few, rates = common[::6], common[:6], (7.5e-4, 6e-4)
    panel, short = timed("Panel", api.Panel, reference, loci), api.Loci(positions[few], sequence=False)
    timed("Panel.conditional", panel.conditional, study, *rates, threads=2)
    timed("Panel.genotypes", panel.genotypes, genotypes[:, :1], *rates)
    timed("Panel.decode", lambda: panel.decode(study[:, 0], *rates).intervals)
    timed("likelihood", api.likelihood, study, loci, *rates, "pac", orderings=2, threads=2)
    timed("phase", api.phase, genotypes, positions, threads=2)
    timed("impute", api.impute, genotypes[typed], positions[typed], reference, positions, threads=2)
    timed("importance", api.importance, study[few, :20], short, 0.1, 6e-4, ess=100, threads=2)
    timed("Genealogy", lambda: api.Genealogy(study[few[:1]], rooted=False).likelihood(1, threads=2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["sizes", "forms", "api"])
    parser.add_argument("names", nargs="*", default=list(COMMANDS))
    parser.add_argument("--size", choices=SIZES, default="base", help="of the study, for forms")
    options = parser.parse_args()
    if options.part == "api":
        for size in "tiny", "wide":
            api_costs(size)
        return
    forms = [(options.size, form, 1) for form in ("vcf", "vcf.gz", "bcf", "pipe")] + [(options.size, "bcf", 2)]
    for name in options.names:
        ways = forms if options.part == "forms" else [(size,) for size in SIZES]
        print("|", " | ".join([name, *(cost(name, *way) for way in ways)]), "|", flush=True)


if __name__ == "__main__":
    main()
