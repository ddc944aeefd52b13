"""Measure csd-impute on a very large target, or csd-panel and csd-impute on a very large panel.

The large files are mosaics of the haplotypes of the biobank study, which are far quicker to make than a simulation.
Results are written to /dev/null.
"""

import argparse
import struct
import subprocess
import tempfile
from itertools import islice
from pathlib import Path

import cyvcf2
import datasets
import numpy as np
import running

from csdtools.io.vcf import bgzf

SWITCHES_PER_BASE = 5e-7
HEADER = f"""##fileformat=VCFv4.2
##FILTER=<ID=PASS,Description="All filters passed">
##contig=<ID={datasets.CONTIG}>
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT"""


def write_mosaics(source, path, samples, sites=None):
    """Write a BCF whose haplotypes each copy one of the source's, and now and then change to another."""
    rng = np.random.default_rng(1)
    records = cyvcf2.VCF(source)
    size = 2 * len(records.samples)
    copied = rng.integers(size, size=2 * samples)
    text = "\t".join([HEADER, *(f"M{sample}" for sample in range(samples))]).encode() + b"\n\0"
    last = 0
    with path.open("wb") as file:
        file.write(bgzf.compress(b"BCF\2\2" + struct.pack("<I", len(text)) + text))
        for record in islice(records, sites):
            switches = rng.poisson(SWITCHES_PER_BASE * (record.POS - last) * len(copied))
            copied[rng.integers(len(copied), size=switches)] = rng.integers(size, size=switches)
            last = record.POS
            codes = (2 * record.genotype.array()[:, :2].ravel() + 3).astype(np.uint8)
            site = struct.pack("<iiiIII", 0, record.POS - 1, 1, 0x7F800001, 2 << 16, 1 << 24 | samples)
            site += b"\x07\x17%b\x17%b\0" % (record.REF.encode(), record.ALT[0].encode())
            calls = b"\x11\1\x21" + codes.take(copied, mode="wrap").tobytes()
            file.write(bgzf.compress(struct.pack("<II", len(site), len(calls)) + site + calls))
        file.write(bgzf.END_OF_FILE)
    return last


def measure(name, *command):
    timed = ["/usr/bin/time", "-f", "%e %U %S %M", *map(str, command), "--quiet"]
    wall, user, system, peak = map(float, subprocess.run(timed, check=True, stderr=subprocess.PIPE).stderr.split()[-4:])
    running.print_row(name, f"{wall:.1f}", f"{user + system:.1f}", f"{peak / 1024:,.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("large", choices=["target", "panel"])
    parser.add_argument("samples", type=int, nargs="+")
    parser.add_argument("--panel-sites", type=int, default=19_000, help="a large panel has so many sites, or 1 Mb")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--study", type=Path, help="a folder to use in place of the biobank study")
    options = parser.parse_args()
    study = options.study or datasets.dataset(running.CACHE, "biobank", 1)
    threads = "--threads", options.threads
    print("| run | wall s | CPU s | peak MB |")
    with tempfile.TemporaryDirectory() as scratch:
        mosaics = Path(scratch) / "mosaics.bcf"
        panel = Path(scratch) / "panel.csdp"
        impute = "csd-impute", "--reference", panel, "--map", study / "map.plink", "-Oz", "-o", "/dev/null", *threads
        if options.large == "target":
            measure("packing the panel", "csd-panel", study / "reference.bcf", "-o", panel, *threads)
        for samples in options.samples:
            if options.large == "target":
                write_mosaics(study / "array_phased.bcf", mosaics, samples)
                measure(f"imputing {samples:,} samples", *impute, mosaics)
            else:
                last = write_mosaics(study / "reference.bcf", mosaics, samples, options.panel_sites)
                measure(f"packing {2 * samples:,} haplotypes", "csd-panel", mosaics, "-o", panel, *threads)
                region = f"{datasets.CONTIG}:1-{last}"
                measure("imputing from them", *impute, study / "array_phased.bcf", "--regions", region)


if __name__ == "__main__":
    main()
