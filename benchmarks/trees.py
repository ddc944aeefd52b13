"""Score csd-trees against the truth of simulated samples, beside tsinfer with tsdate, and beside hap-ibd.

`genealogy` compares the logs of the times of random pairs at every 10 kb, and the logs of the ages of alleles. To score
tsinfer and tsdate too, run tsinfer_tsdate.py on the folders that this names. `separate` scores the separate trees of
the two pseudo-posteriors. `ibd` scores segments of at least 2 cM, and runs hap-ibd if it is on the PATH.
"""

import argparse
import csv
import gzip
import shutil
import subprocess
from collections import defaultdict
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msprime
import numpy as np
import tskit
from datasets import CONTIG, european, history, write_records
from running import CACHE, measure_once, print_row

MU = 1.25e-8
RATE = 1e-8
PAIRS_AT_POSITION = 200
SHORTEST = 2_000_000
SHORTEST_TRUE = 1_000_000  # What is found is right where it overlaps a true segment of this length.


class Scenario(NamedTuple):
    samples: int
    length: int
    is_european: bool = False
    miscalls: float = 0
    is_phased: bool = True


SCENARIOS = {
    "flat": Scenario(25, 10**7),
    "noisy": Scenario(100, 5 * 10**6, True, 1e-3),
    "large": Scenario(1000, 5 * 10**6),
    "larger": Scenario(3000, 5 * 10**6),
    "huge": Scenario(10_000, 5 * 10**6),
    "ibd": Scenario(200, 10**7),
    "ibd_noisy": Scenario(200, 10**7, miscalls=1e-3),
    "ibd_unphased": Scenario(200, 10**7, is_phased=False),
}


def simulated(name, seed, cache):
    folder = cache / f"{name}-{seed}"
    if (folder / "phased.bcf").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    samples, length, is_european, miscalls, is_phased = SCENARIOS[name]
    demography = european() if is_european else history(10_000)
    trees = msprime.sim_ancestry(
        samples, demography=demography, sequence_length=length, recombination_rate=RATE, random_seed=seed
    )
    trees = msprime.sim_mutations(trees, MU, random_seed=seed)
    trees.dump(folder / "truth.trees")
    random = np.random.default_rng(seed)
    sites = []
    rows = []
    for variant in trees.variants(copy=False):
        if len(variant.alleles) == 2:
            sites.append((int(variant.site.position) + 1, *variant.alleles))
            rows.append((variant.genotypes ^ (random.random(2 * samples) < miscalls)).astype(np.int8))
    np.savez(folder / "calls.npz", positions=[site[0] - 1 for site in sites], alleles=rows)
    (folder / "map.plink").write_text(f"{CONTIG}\t.\t0\t1\n{CONTIG}\t.\t{length * RATE * 100}\t{length}\n")
    calls = rows if is_phased else (np.sort(row.reshape(-1, 2)).ravel() for row in rows)
    records = ((site, row, "|" if is_phased else "/") for site, row in zip(sites, calls, strict=True))
    write_records(folder / "phased", [f"S{sample}" for sample in range(samples)], length, records)
    return folder


def run(options, folder):
    """Return the CPU seconds and the peak MB of csd-trees."""
    return measure_once(f"csd-trees phased.bcf --mutation-rate {MU} {options}", folder, folder)[1:]


def pair_logs(trees, length):
    random = np.random.default_rng(0)
    tree = trees.first()
    times = []
    for position in range(9_999, length - 10_000, 10_000):
        tree.seek(position)
        firsts = random.integers(trees.num_samples, size=PAIRS_AT_POSITION)
        seconds = (firsts + random.integers(1, trees.num_samples, size=PAIRS_AT_POSITION)) % trees.num_samples
        times += map(tree.tmrca, firsts.tolist(), seconds.tolist(), strict=True)
    return np.log(times)


def compare(logs, true_logs):
    return f"{np.corrcoef(logs, true_logs)[0, 1] ** 2:.3f}", f"{np.mean(logs - true_logs):+.3f}"


def read_table(path):
    with path.open() as lines:
        return list(csv.DictReader(lines, delimiter="\t"))


def score_genealogy(folder, length):
    truth = tskit.load(folder / "truth.trees")
    true_logs = pair_logs(truth, length)
    true_ages = {int(site.position) + 1: site.mutations[0].time for site in truth.sites() if len(site.mutations) == 1}

    def report(tool, trees, ages, *rest):
        shared = sorted(ages.keys() & true_ages.keys())
        age_scores = compare(*np.log([[table[position] for position in shared] for table in (ages, true_ages)]))
        edges = f"{trees.num_edges / truth.num_edges:.2f}"
        diversity = f"{trees.diversity(mode='branch') / truth.diversity(mode='branch'):.3f}"
        print_row(folder, tool, *compare(pair_logs(trees, length), true_logs), *age_scores, edges, diversity, *rest)

    seconds, megabytes = run("-o out.trees --ages ages.tsv", folder)
    rows = sorted(read_table(folder / "ages.tsv"), key=lambda row: float(row["age"]))
    rows = {int(row["pos"]): row for row in rows if int(row["pos"]) in true_ages}
    holds = np.mean([float(row["lower"]) <= true_ages[pos] <= float(row["upper"]) for pos, row in rows.items()])
    ages = {pos: float(row["age"]) for pos, row in rows.items()}
    report("csd-trees", tskit.load(folder / "out.trees"), ages, f"{seconds:.1f}", f"{megabytes:.0f}", f"{holds:.3f}")
    if (folder / "tsdate.trees").exists():
        dated = tskit.load(folder / "tsdate.trees")
        oldest = (site for site in dated.sites() if site.mutations)
        ages = {int(site.position) + 1: max(mutation.time for mutation in site.mutations) for site in oldest}
        report("tsinfer and tsdate", dated, ages, f"{float((folder / 'tsdate.seconds').read_text()):.1f}")


def score_separate(folder, length):
    true_logs = pair_logs(tskit.load(folder / "truth.trees"), length)
    for options in (
        f"--at {CONTIG}:1-{length}",
        "--draws 1",
        "--method leave-one-out",
        "--method leave-one-out --draws 1",
    ):
        seconds, _ = run(f"{options} -o separate.trees", folder)
        scores = compare(pair_logs(tskit.load(folder / "separate.trees"), length), true_logs)
        print_row(folder, options, *scores, f"{seconds:.1f}")


def true_segments(folder):
    """List by pair of samples the stretches over which two haplotypes keep one most recent common ancestor."""
    segments = defaultdict(list)
    for pair, pieces in tskit.load(folder / "truth.trees").ibd_segments(max_time=500, store_segments=True).items():
        merged = []
        for left, right, node in sorted(zip(pieces.left, pieces.right, pieces.node, strict=True)):
            if merged and merged[-1][1:] == [left, node]:
                merged[-1][1] = right
            else:
                merged.append([left, right, node])
        segments[pair[0] // 2, pair[1] // 2] += [(left, right) for left, right, _ in merged]
    return segments


def share_covered(segments, shortest, covers, shortest_cover):
    covered = 0
    total = 0
    for pair, spans in segments.items():
        for start, end in spans:
            if end - start >= shortest:
                total += end - start
                for left, right in sorted(covers.get(pair, [])):
                    if right - left >= shortest_cover and min(right, end) > max(left, start):
                        covered += min(right, end) - max(left, start)
                        start = min(right, end)
    return covered / max(total, 1)


def score_ibd(folder, _):
    truth = true_segments(folder)

    def report(tool, rows, seconds):
        found = defaultdict(list)
        for first, second, start, end in rows:
            found[tuple(sorted([int(first[1:]), int(second[1:])]))].append((int(start), int(end)))
        precision = share_covered(found, 0, truth, SHORTEST_TRUE)
        recall = share_covered(truth, SHORTEST, found, 0)
        count = len(list(chain(*found.values())))
        print_row(folder, tool, f"{precision:.4f}", f"{recall:.4f}", count, f"{seconds:.1f}")

    seconds, _ = run("--ibd ibd.tsv", folder)
    rows = read_table(folder / "ibd.tsv")
    report("csd-trees", ([row[name] for name in ("sample1", "sample2", "start", "end")] for row in rows), seconds)
    if not shutil.which("hap-ibd"):
        return
    if not (folder / "hap.seconds").exists():
        source = "phased.vcf.gz"
        if not SCENARIOS[folder.name.rpartition("-")[0]].is_phased:
            source = "hap.vcf.gz"
            subprocess.run(["csd-phase", "phased.bcf", "--quiet", "-o", source], cwd=folder, check=True)
        _, seconds, _ = measure_once(f"nice -n 19 hap-ibd gt={source} map=map.plink out=hap nthreads=1", folder, folder)
        (folder / "hap.seconds").write_text(f"{seconds}\n")
    with gzip.open(folder / "hap.ibd.gz", "rt") as between, gzip.open(folder / "hap.hbd.gz", "rt") as within:
        rows = [[line.split()[column] for column in (0, 2, 5, 6)] for line in chain(between, within)]
    report("hap-ibd", rows, float((folder / "hap.seconds").read_text()))


JOBS = {
    "genealogy": (score_genealogy, "r²,bias,r² of ages,bias,edges,diversity,CPU s,MB,intervals hold"),
    "separate": (score_separate, "r²,bias,CPU s"),
    "ibd": (score_ibd, "precision,recall,segments,CPU s"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("scenarios", nargs="+", choices=SCENARIOS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    parser.add_argument("--cache", type=Path, default=CACHE / "trees")
    options = parser.parse_args()
    score, columns = JOBS[options.job]
    print_row("data", "tool", *columns.split(","))
    for name in options.scenarios:
        for seed in options.seeds:
            score(simulated(name, seed, options.cache), SCENARIOS[name].length)


if __name__ == "__main__":
    main()
