"""Phase a very large sequenced cohort, and print the costs and the errors.

The genotypes pass through pipes as uncompressed BCF, since the files would take longer to make than the phasing.
"""

import argparse
import struct
import subprocess
import tempfile

import datasets
import msprime
import numpy as np

SCORED_SAMPLES = 2000
CLASSES = {"1": 1, "2 to 5": 5, "6 to 20": 20, "more": np.inf}


def simulate(samples, length, seed):
    trees = msprime.sim_ancestry(
        samples, demography=datasets.european(), sequence_length=length, recombination_rate=1e-8, random_seed=seed
    )
    return msprime.sim_mutations(trees, 1.25e-8, random_seed=seed)


def send(trees, pipe):
    """Write the genotypes without their phase. Return each site's minor count, and its true alleles to be scored."""
    samples = trees.num_individuals
    header = (
        f'##fileformat=VCFv4.2\n##FILTER=<ID=PASS,Description="All filters passed">\n##contig=<ID={datasets.CONTIG}>\n'
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t" + "\t".join(f"S{i}" for i in range(samples)) + "\n\0"
    )
    pipe.write(b"BCF\2\2" + struct.pack("<I", len(header)) + header.encode())
    codes = np.empty(2 * samples, np.uint8)
    truth = []
    for variant in trees.variants(copy=False):
        if len(variant.alleles) == 2:
            alleles = variant.genotypes.astype(np.uint8)
            count = np.count_nonzero(alleles)
            truth.append((min(count, len(alleles) - count), np.packbits(alleles[: 2 * SCORED_SAMPLES])))
            codes[::2] = 2 + 2 * (alleles[::2] & alleles[1::2])
            codes[1::2] = 2 + 2 * (alleles[::2] | alleles[1::2])
            shared = struct.pack("<iiifII", 0, int(variant.site.position), 1, 0, 2 << 16, 1 << 24 | samples)
            shared += b"\x07\x17%b\x17%b\0" % tuple(allele.encode() for allele in variant.alleles)
            pipe.write(struct.pack("<II", len(shared), 3 + len(codes)) + shared + b"\x11\x01\x21" + codes.tobytes())
    return truth


def score(pipe, truth, samples):
    """Print the switch errors, and by minor count the errors relative to the last heterozygote of the top class."""
    pipe.read(struct.unpack("<5xI", pipe.read(9))[0])
    scored = min(samples, SCORED_SAMPLES)
    last = np.full((2, scored), -1)
    tallies = np.zeros((len(CLASSES) + 1, 2))
    for count, packed in truth:
        record = pipe.read(sum(struct.unpack("<II", pipe.read(8))))
        called = np.frombuffer(record, np.uint8)[-2 * samples :][: 2 * scored : 2] // 2 - 1
        true = np.unpackbits(packed)[: 2 * scored]
        heterozygous = np.flatnonzero(true[::2] != true[1::2])
        turned = called[heterozygous] != true[2 * heterozygous]
        number = np.searchsorted(list(CLASSES.values()), count)
        for row, before in zip((-1, number), last[:, heterozygous], strict=True):
            tallies[row] += np.sum((before >= 0) & (before != turned)), np.sum(before >= 0)
        last[: 1 + (number == len(CLASSES) - 1), heterozygous] = turned
    for name, (wrong, links) in zip([*CLASSES, "all links"], tallies, strict=True):
        print(f"{name}: {100 * wrong / links:.3f}% wrong")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=50_000)
    parser.add_argument("--length", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    trees = simulate(options.samples, options.length, options.seed)
    with tempfile.NamedTemporaryFile("r") as usage:
        timing = ["/usr/bin/time", "-f", "%U s in the program, %S s in the system, %M kB at the peak", "-o", usage.name]
        command = [*timing, "csd-phase", "-", "--threads", "2", "-O", "u", "-o", "-"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            truth = send(trees, process.stdin)
            process.stdin.close()
            score(process.stdout, truth, options.samples)
        print(f"{len(truth):,} sites;", usage.read().strip())


if __name__ == "__main__":
    main()
