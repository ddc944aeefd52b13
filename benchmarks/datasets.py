"""Make the studies whose true genotypes are known. Each is made on first use, and is the same for the same seed."""

import gzip
import subprocess
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cyvcf2
import msprime
import numpy as np

EXAMPLES = Path("/usr/share/doc/shapeit4/examples/test")  # from Debian's shapeit4-example
CONTIG = "20"
SMC_PRIME = msprime.SMCK(1)  # This is far quicker than the full coalescent where there is much recombination.


@dataclass
class Study:
    sites: list  # each is (position, REF, ALT)
    haplotypes: np.ndarray  # [site, haplotype], with the reference's haplotypes first
    reference_samples: int
    typed_sites: int
    genetic_map: tuple  # positions and their cM
    # The first so many samples also form a cohort, to be phased without a panel. A cohort of all the samples has every
    # site, and a smaller one is typed on an array.
    cohort_samples: int = 0
    trees: object = None


def hapmap(start, length):
    """Return the positions and cM of part of the HapMap map of chromosome 20, shifted so that both start at zero."""
    with gzip.open(EXAMPLES / "chr20.b37.gmap.gz", "rt") as lines:
        positions, _, cms = np.loadtxt(lines, skiprows=1, unpack=True)
    knots = np.concatenate([[start], positions[(positions > start) & (positions < start + length)], [start + length]])
    cms = np.interp(knots, positions, cms)
    return knots - start, cms - cms[0]


def flat_map(length, cm_per_mb):
    return np.array([0, length]), np.array([0, length * cm_per_mb / 1e6])


def history(size, *changes, growth=0):
    """Describe one population's history. Each change is (generations ago, size, growth rate)."""
    demography = msprime.Demography()
    demography.add_population(initial_size=size, growth_rate=growth)
    for time, size, growth in changes:
        demography.add_population_parameters_change(time, initial_size=size, growth_rate=growth)
    return demography


def european():
    """Return the European history of Tennessen et al. (2012)."""
    changes = (204, 9_300, 0.00307), (920, 1_861, 0), (2_040, 14_474, 0), (5_920, 7_310, 0)
    return history(512_000, *changes, growth=0.0195)


def simulate(
    seed, demography, genetic_map, mutation_rate, reference_samples, study_samples, typed_sites, model=None, min_count=0
):
    """Simulate a study. It keeps the sites that have two alleles and at least `min_count` copies of the derived one."""
    positions, cms = genetic_map
    trees = msprime.sim_ancestry(
        reference_samples + study_samples,
        demography=demography,
        recombination_rate=msprime.RateMap(position=positions, rate=np.diff(cms) / np.diff(positions) / 100),
        model=model,
        random_seed=seed,
    )
    trees = msprime.sim_mutations(trees, rate=mutation_rate, random_seed=seed)
    sites = []
    haplotypes = np.empty((trees.num_sites, trees.num_samples), np.int8)
    for variant in trees.variants(copy=False):
        if len(variant.alleles) == 2 and np.count_nonzero(variant.genotypes) >= min_count:
            haplotypes[len(sites)] = variant.genotypes
            sites.append((int(variant.site.position) + 1, *variant.alleles))
    return Study(sites, haplotypes[: len(sites)], reference_samples, typed_sites, genetic_map, trees=trees)


def real(seed, rng):
    """Split 502 Europeans of 1000 Genomes phase 3, over 3 Mb, at random into a reference of 400 and a study of 102."""
    first = cyvcf2.VCF(EXAMPLES / "reference.vcf.gz")
    second = cyvcf2.VCF(EXAMPLES / "unphased.vcf.gz")
    # NA12878 is the only sample that has no phase.
    second.set_samples([name for name in second.samples if name != "NA12878"])
    rows = {}
    for record, counterpart in zip(first, second, strict=True):
        if record.is_snp and record.POS not in rows:
            alleles = np.concatenate([record.genotype.array()[:, :2], counterpart.genotype.array()[:, :2]])
            rows[record.POS] = (record.POS, record.REF, record.ALT[0]), alleles
    sites, genotypes = zip(*rows.values(), strict=True)
    shuffled = np.array(genotypes, np.int8)[:, rng.permutation(len(genotypes[0]))]
    return Study(list(sites), shuffled.reshape(len(sites), -1), 400, 750, hapmap(0, 5_000_000), 502)


def biobank(seed, rng):
    """Simulate 10,000 reference and 1,000 study samples over 10 Mb."""
    study = simulate(seed, european(), hapmap(10_000_000, 10_000_000), 1.25e-8, 10_000, 1_000, 2_500)
    return replace(study, cohort_samples=5_000)


def chromosome(seed, rng):
    """Simulate 2,500 reference and 250 study samples over 60 Mb, which is long enough to need several windows.

    The chromosome is simulated in five independent parts, for speed.
    """
    length = 12_000_000
    sites = []
    haplotypes = []
    for part in range(5):
        genetic_map = hapmap(100_000 + part * length, length)
        study = simulate(5 * seed + part, european(), genetic_map, 1.25e-8, 2_500, 250, 0)
        sites += [(position + part * length, ref, alt) for position, ref, alt in study.sites]
        haplotypes.append(study.haplotypes)
    return Study(sites, np.concatenate(haplotypes), 2_500, 15_000, hapmap(100_000, 5 * length))


def large(seed, rng):
    """Simulate a reference of 100,000 haplotypes, and 1,000 study samples, over 2 Mb."""
    return simulate(seed, european(), hapmap(10_000_000, 2_000_000), 1.25e-8, 50_000, 1_000, 500)


def crowd(seed, rng):
    """Simulate a cohort of 50,000 on an array over 4 Mb."""
    study = simulate(seed, european(), hapmap(10_000_000, 4_000_000), 1.25e-8, 50_000, 10, 1_000, min_count=500)
    return replace(study, cohort_samples=50_000)


def insect(seed, rng, reference_samples=1_000, typed_sites=2_500):
    """Simulate a reference and 200 study samples over 300 kb, from a population of a million.

    So large a population has short shared haplotypes, and a site every ten bases.
    """
    genetic_map = flat_map(300_000, 2)
    return simulate(seed, history(1_000_000), genetic_map, 3e-9, reference_samples, 200, typed_sites, SMC_PRIME)


def livestock(seed, rng, reference_samples=1_000, typed_sites=1_000):
    """Simulate a reference and 200 study samples over 50 Mb, on a sparse array, from a breed that shrank to 100."""
    changes = (10, 300, 0), (30, 1_000, 0), (150, 2_500, 0), (1_500, 7_000, 0), (5_000, 20_000, 0)
    genetic_map = flat_map(50_000_000, 1)
    return simulate(seed, history(100, *changes), genetic_map, 1e-8, reference_samples, 200, typed_sites, SMC_PRIME)


MAKERS = {maker.__name__: maker for maker in (real, biobank, chromosome, large, crowd, insect, livestock)} | {
    "sparse-insect": partial(insect, reference_samples=500, typed_sites=1_000),
    "sparse-livestock": partial(livestock, reference_samples=500, typed_sites=500),
}


def write_records(stem, names, length, records):
    """Write the records as indexed BCF, and as bgzipped VCF for Beagle.

    Each record is a site, its alleles with -1 for a missing one, and the separator `|` or `/`.
    """
    header = [
        "##fileformat=VCFv4.2",
        f"##contig=<ID={CONTIG},length={length}>",
        '##INFO=<ID=AC,Number=A,Type=Integer,Description="Allele count">',
        '##INFO=<ID=AN,Number=1,Type=Integer,Description="Allele number">',
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *names]),
    ]
    cells = np.tile(np.frombuffer(b"\t0|0", np.uint8), len(names))
    view = ["bcftools", "view", "--no-version", "-o"]
    with subprocess.Popen([*view, f"{stem}.bcf", "-Ob"], stdin=subprocess.PIPE) as pipe:
        pipe.stdin.write("".join(f"{line}\n" for line in header).encode())
        for (position, ref, alt), alleles, separator in records:
            cells[1::2] = np.where(alleles < 0, ord("."), ord("0") + alleles)
            cells[2::4] = ord(separator)
            counts = f"AC={np.count_nonzero(alleles > 0)};AN={np.count_nonzero(alleles >= 0)}"
            pipe.stdin.write(f"{CONTIG}\t{position}\t.\t{ref}\t{alt}\t.\tPASS\t{counts}\tGT".encode())
            pipe.stdin.write(cells.tobytes() + b"\n")
    subprocess.run([*view, f"{stem}.vcf.gz", "-Oz", f"{stem}.bcf"], check=True)
    subprocess.run(["bcftools", "index", "-f", f"{stem}.bcf"], check=True)


def write_haplotypes(stem, prefix, study, rows, columns):
    names = [f"{prefix}{i}" for i in range(study.haplotypes[:, columns].shape[1] // 2)]
    records = ((study.sites[row], study.haplotypes[row, columns], "|") for row in rows)
    write_records(stem, names, int(study.genetic_map[0][-1]), records)


def write_study(folder, study, rng):
    """Write the reference, the study's truth, its array of common sites, any cohort, and the genetic map."""
    size = 2 * study.reference_samples
    alt_counts = study.haplotypes[:, :size].sum(axis=1, dtype=np.int64)
    minor_counts = np.minimum(alt_counts, size - alt_counts)
    polymorphic = np.flatnonzero(minor_counts)
    typed = np.sort(rng.choice(np.flatnonzero(minor_counts >= 0.05 * size), study.typed_sites, replace=False))
    write_haplotypes(folder / "reference", "R", study, polymorphic, slice(0, size))
    write_haplotypes(folder / "truth", "S", study, polymorphic, slice(size, None))
    write_haplotypes(folder / "array_phased", "S", study, typed, slice(size, None))
    if study.cohort_samples:
        cohort_size = 2 * study.cohort_samples
        rows = np.arange(len(study.sites))
        if cohort_size < study.haplotypes.shape[1]:
            frequencies = study.haplotypes[:, :cohort_size].mean(axis=1)
            common = np.flatnonzero(np.minimum(frequencies, 1 - frequencies) >= 0.01)
            rows = np.sort(rng.choice(common, study.typed_sites, replace=False))
        write_haplotypes(folder / "cohort_truth", "S", study, rows, slice(0, cohort_size))
    lines = (
        f"{CONTIG}\t.\t{cm:.8f}\t{max(int(position), 1)}\n" for position, cm in zip(*study.genetic_map, strict=True)
    )
    (folder / "map.plink").write_text("".join(lines))


def dataset(cache, name, seed):
    """Return the folder that holds a study, and make the study first if it is not there."""
    folder = Path(cache) / f"{name}-{seed}"
    if not (folder / "complete").exists():
        folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(seed)
        write_study(folder, MAKERS[name](seed, rng), rng)
        (folder / "complete").touch()
    return folder
