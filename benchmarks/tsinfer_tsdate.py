"""Run tsinfer and tsdate on the folders that trees.py makes. They are given the ancestral alleles.

All the folders are done in one process, after a small run that is not timed, so start-up and compiling are left out.
"""

import sys
import time
from pathlib import Path

import numpy as np
import tsdate
import tsinfer


def infer(positions, alleles):
    with tsinfer.SampleData(sequence_length=positions[-1] + 1) as data:
        for position, row in zip(positions, alleles, strict=True):
            data.add_site(position, row, ["A", "G"])
    start = time.process_time()
    inferred = tsdate.preprocess_ts(tsinfer.infer(data), erase_flanks=False)
    return tsdate.date(inferred, mutation_rate=1.25e-8), time.process_time() - start


def main():
    for number, folder in enumerate(map(Path, sys.argv[1:])):
        calls = np.load(folder / "calls.npz")
        if not number:
            infer(calls["positions"][:2000], calls["alleles"][:2000, :50])
        dated, seconds = infer(calls["positions"], calls["alleles"])
        dated.dump(folder / "tsdate.trees")
        (folder / "tsdate.seconds").write_text(f"{seconds}\n")


if __name__ == "__main__":
    main()
