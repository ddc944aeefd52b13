"""Simulate the examples in this folder.

The main example has 1 Mb, 300 reference samples, and 20 study samples that are typed on an array. The islands are two
demes with a scaled migration rate of 1. The locus has 20 sequences and an outgroup, with a θ of 4.
"""

from pathlib import Path

import msprime
import numpy as np
import pysam

FOLDER = Path(__file__).parent
LENGTH = 1_000_000
REFERENCE_SAMPLES = 300
STUDY_SAMPLES = 20
ARRAY_SITES = 300
SEED = 2012


def write_vcf(name, prefix, variants, columns):
    """Write the haplotypes in the slice `columns` as phased samples, whose names are the prefix and a number."""
    samples = [f"{prefix}{i + 1}" for i in range(len(variants[0].genotypes[columns]) // 2)]
    lines = [
        "##fileformat=VCFv4.2",
        f"##contig=<ID=chr1,length={LENGTH}>",
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *samples]),
    ]
    for variant in variants:
        site = ["chr1", str(int(variant.site.position) + 1), f"snp{variant.site.id}", *variant.alleles, ".", ".", "."]
        lines.append("\t".join([*site, "GT", *(f"{a}|{b}" for a, b in variant.genotypes[columns].reshape(-1, 2))]))
    with pysam.BGZFile(str(FOLDER / name), "wb") as file:
        file.write("".join(f"{line}\n" for line in lines).encode())


def write_islands():
    history = msprime.Demography.island_model([5000] * 2, 1 / 40_000)
    trees = msprime.sim_ancestry(
        {0: 5, 1: 5}, demography=history, sequence_length=LENGTH, recombination_rate=1e-8, random_seed=SEED
    )
    variants = msprime.sim_mutations(trees, rate=1.25e-8, random_seed=SEED).variants()
    write_vcf("islands.vcf.gz", "I", [variant for variant in variants if len(variant.alleles) == 2], slice(None))
    rows = (f"I{i + 1}\t{['north', 'south'][i // 5]}\n" for i in range(10))
    (FOLDER / "islands.tsv").write_text("sample\tdeme\n" + "".join(rows))


def write_locus():
    trees = msprime.sim_ancestry(20, ploidy=1, random_seed=SEED)
    derived = msprime.sim_mutations(trees, rate=2, discrete_genome=False, random_seed=SEED).genotype_matrix()
    rng = np.random.default_rng(SEED)
    sequences = np.zeros((21, 70), int)
    sequences[1:, rng.choice(70, len(derived), replace=False)] = derived.T
    # Each column gets a random ancestral base, and its derived allele differs from that by a transition.
    letters = np.array(list("AGCT"))[sequences ^ rng.integers(4, size=70)]
    names = ["outgroup", *(f"L{i + 1}" for i in range(20))]
    lines = (f">{name}\n{''.join(bases)}\n" for name, bases in zip(names, letters, strict=True))
    (FOLDER / "locus.fasta").write_text("".join(lines))


def write_study():
    rng = np.random.default_rng(SEED)
    knots = np.linspace(0, LENGTH, 51)
    rates = msprime.RateMap(position=knots, rate=1e-8 * rng.lognormal(-0.5, 1, len(knots) - 1))
    trees = msprime.sim_ancestry(
        REFERENCE_SAMPLES + STUDY_SAMPLES, population_size=10_000, recombination_rate=rates, random_seed=SEED
    )
    trees = msprime.sim_mutations(trees, rate=1.25e-8, random_seed=SEED)
    reference = slice(0, 2 * REFERENCE_SAMPLES)
    study = slice(2 * REFERENCE_SAMPLES, None)
    biallelic = (variant for variant in trees.variants() if len(variant.alleles) == 2)
    variants = [variant for variant in biallelic if 0 < variant.genotypes[reference].mean() < 1]
    common = [i for i, variant in enumerate(variants) if 0.05 < variant.genotypes[reference].mean() < 0.95]
    array = [variants[i] for i in np.sort(rng.choice(common, ARRAY_SITES, replace=False))]
    write_vcf("reference.vcf.gz", "R", variants, reference)
    write_vcf("truth.vcf.gz", "S", variants, study)
    write_vcf("target.vcf.gz", "S", array, study)
    rows = (f"chr1\t.\t{100 * rates.get_cumulative_mass(knot):.6f}\t{max(int(knot), 1)}\n" for knot in knots)
    (FOLDER / "chr1.map").write_text("".join(rows))


if __name__ == "__main__":
    write_study()
    write_islands()
    write_locus()
