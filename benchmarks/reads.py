"""Simulate reads of a study's samples, impute them by several routes, and print a table.

The routes other than `bam` go through bcftools, whose time is counted too.
"""

import argparse
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import cyvcf2
import datasets
import numpy as np
import pysam
import running
import scores

QUALITIES = [15, 25, 35]  # Each base has one of these, with the chances below, and is wrong as often as that says.
QUALITY_CHANCES = [0.05, 0.15, 0.8]
BASES = np.frombuffer(b"ACGT", np.uint8)


class Library(NamedTuple):
    length: int
    insert: int = 0  # Reads come in pairs if this is given.
    deamination: float = 0  # This is its rate at the end of a read.


LIBRARIES = {
    "single": Library(150),
    "paired": Library(150, insert=450),
    "long": Library(10_000),
    "ancient": Library(50, deamination=0.3),
}
IMPUTE = "csd-impute --reference reference.csdp --map map.plink --fields GT,DS,GP --threads 2 -o {out}.bcf"
PILE_UP = "bcftools mpileup -f {reads}/genome.fa -T {reads}/sites.tsv -I -B -b {reads}/bams.txt -Ou"
ROUTES = {
    "bam": IMPUTE + " --bam-list {reads}/bams.txt",
    "mpileup": f"{PILE_UP} | {IMPUTE} -",
    "called": f"{PILE_UP} | bcftools call -mv -Ou | {IMPUTE} -",
}


def herd(seed, rng):
    """Simulate 1,000 reference and 50 study samples over 10 Mb, from a breed that shrank to 100."""
    history = datasets.history(
        100, (10, 300, 0), (30, 1_000, 0), (150, 2_500, 0), (1_500, 7_000, 0), (5_000, 20_000, 0)
    )
    return datasets.simulate(seed, history, datasets.flat_map(10_000_000, 1), 1e-8, 1_000, 50, 100, datasets.SMC_PRIME)


datasets.MAKERS["herd"] = herd


class Truth(NamedTuple):
    sites: list
    haplotypes: np.ndarray  # [site, sample, 2]
    frequencies: np.ndarray  # These are the frequencies of ALT in the reference.


def read_truth(folder, samples):
    records = cyvcf2.VCF(folder / "truth.bcf", samples=[f"S{sample}" for sample in range(samples)])
    sites, haplotypes = zip(*((scores.site(each), each.genotype.array()[:, :2]) for each in records), strict=True)
    counts = scores.reference_counts(folder)
    return Truth(list(sites), np.array(haplotypes, np.int8), np.array([np.divide(*counts[site]) for site in sites]))


def sequence(genome, starts, library, rng):
    """Return the bases and qualities of the reads that begin at these offsets."""
    bases = genome[starts[:, None] + np.arange(library.length)]
    damage = library.deamination * (0.03 + 0.97 * 0.7 ** np.arange(library.length))
    bases[(bases == ord("C")) & (rng.random(bases.shape) < damage)] = ord("T")
    bases[(bases == ord("G")) & (rng.random(bases.shape) < damage[::-1])] = ord("A")
    qualities = rng.choice(QUALITIES, bases.shape, p=QUALITY_CHANCES)
    is_wrong = rng.random(bases.shape) < 0.1 ** (qualities / 10)
    bases[is_wrong] = BASES[(np.searchsorted(BASES, bases[is_wrong]) + rng.integers(1, 4, is_wrong.sum())) % 4]
    return bases, (qualities + 33).astype(np.uint8)


def sam_lines(genome, first, name, depth, library, rng):
    """Yield the position and the line of each read of one haplotype."""
    shifts = [0, library.insert - library.length] if library.insert else [0]
    last = len(genome) - library.length - shifts[-1]
    starts = rng.integers(first, last, round(depth / 2 * (last - first) / library.length / len(shifts)))
    flags = [99, 147] if library.insert else [16 * rng.integers(2, size=len(starts))]
    for shift, flag in zip(shifts, flags, strict=True):
        columns = starts + 1, np.broadcast_to(flag, len(starts)), *sequence(genome, starts + shift, library, rng)
        for number, (start, bits, bases, qualities) in enumerate(zip(*columns, strict=True)):
            mate = f"=\t{start + shifts[-1] - shift}" if library.insert else "*\t0"
            place = f"{bits}\t{datasets.CONTIG}\t{start + shift}\t60\t{library.length}M\t{mate}\t0"
            yield start + shift, f"{name}.{number}\t{place}\t{bases.tobytes().decode()}\t{qualities.tobytes().decode()}"


def write_reads(folder, truth, depth, library, rng):
    positions = np.array([position for position, _, _ in truth.sites])
    alleles = np.array([[ord(ref), ord(alt)] for _, ref, alt in truth.sites], np.uint8)
    genome = rng.choice(BASES, positions[-1] + library.length + library.insert)
    genome[positions - 1] = alleles[:, 0]
    (folder / "genome.fa").write_text(f">{datasets.CONTIG}\n{genome.tobytes().decode()}\n")
    pysam.faidx(str(folder / "genome.fa"))
    (folder / "sites.tsv").write_text("".join(f"{datasets.CONTIG}\t{position}\n" for position in positions))
    paths = [folder / f"S{sample}.bam" for sample in range(truth.haplotypes.shape[1])]
    header = f"@SQ\tSN:{datasets.CONTIG}\tLN:{len(genome)}"
    for path, haplotypes in zip(paths, truth.haplotypes.swapaxes(0, 1), strict=True):
        lines = []
        for side, carried in enumerate(haplotypes.T):
            genome[positions - 1] = alleles[np.arange(len(positions)), carried]
            lines += sam_lines(genome, max(positions[0] - library.length, 0), side, depth, library, rng)
        text = [header, f"@RG\tID:1\tSM:{path.stem}", *(f"{line}\tRG:Z:1" for _, line in sorted(lines)), ""]
        subprocess.run(["samtools", "view", "--write-index", "-o", path], input="\n".join(text).encode(), check=True)
    (folder / "bams.txt").write_text("".join(f"{path}\n" for path in paths))


def score(result, truth):
    """Yield the name and the value of each figure."""
    records = {scores.site(record): record for record in cyvcf2.VCF(result) if record.ALT}
    records = [records[site] for site in truth.sites]
    dosages = np.array([record.format("DS")[:, 0] for record in records], float)
    genotypes = truth.haplotypes.sum(axis=2)
    is_major = truth.frequencies[:, None] > 0.5
    bins = np.digitize(np.minimum(truth.frequencies, 1 - truth.frequencies), list(scores.BINS.values()))
    minor = [np.where(is_major, 2 - table, table) for table in (genotypes, dosages)]
    for number, name in enumerate(scores.BINS):
        yield f"r² {name}", np.corrcoef(*(table[bins == number].ravel() for table in minor))[0, 1] ** 2

    chances = np.array([record.format("GP") for record in records])
    is_unsure = chances.max(axis=2) < 0.95
    yield "unsure GP", chances.max(axis=2)[is_unsure].mean()
    yield "right", np.mean((chances.argmax(axis=2) == genotypes)[is_unsure])

    x, y = minor
    sums = np.ones_like(x), x, y, x * x, y * y, x * y
    claims = [record.INFO.get("R2", 0) for record in records]
    rows = np.column_stack([bins, truth.frequencies, claims, *(table.sum(axis=1) for table in sums)])
    for claimed, true, _ in scores.calibration(rows) if x.shape[1] > 1 else []:
        yield f"r² at R2 {claimed:.2f}", true

    called = np.array([record.genotype.array()[:, :2] for record in records])
    is_compared = (called.sum(axis=2) == 1) & (genotypes == 1)
    is_flipped = called[..., 0] != truth.haplotypes[..., 0]
    switches = [np.diff(flips[compared]) for flips, compared in zip(is_flipped.T, is_compared.T, strict=True)]
    yield "switch %", 100 * np.concatenate(switches).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=datasets.MAKERS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--samples", type=int, default=50)
    parser.add_argument("--depth", type=float, default=1)
    parser.add_argument("--library", choices=LIBRARIES, default="paired")
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=["bam"])
    parser.add_argument("--cache", type=Path, default=running.CACHE)
    options = parser.parse_args()
    folder = datasets.dataset(options.cache.resolve(), options.study, options.seed)
    truth = read_truth(folder, options.samples)
    reads = folder / f"{options.library}-{options.depth:g}x{options.samples}"
    if not (reads / "bams.txt").exists():
        reads.mkdir(exist_ok=True)
        write_reads(reads, truth, options.depth, LIBRARIES[options.library], np.random.default_rng(options.seed))
    for route in options.routes:
        command = shlex.join(["sh", "-c", ROUTES[route].replace("{reads}", reads.name)])
        with tempfile.TemporaryDirectory() as scratch:
            wall, cpu, peak, result = running.measure(command, folder, Path(scratch), 1)
            figures = [f"{name} {value:.4f}" for name, value in score(result, truth)]
        costs = f"{wall:.1f} s", f"{cpu:.1f} CPU s", f"{peak:,.0f} MB"
        running.print_row(folder.name, reads.name, route, *costs, *figures)


if __name__ == "__main__":
    main()
