"""Run csd-phase beside its peers, each as a whole process at its default settings, and print a table.

docs/benchmarks.md says what to install.
"""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import cyvcf2
import datasets
import numpy as np
import running
import scores

JOBS = {  # the file with the true phase, and whether there is a panel
    "array-panel": ("array_phased", True),
    "sequence-panel": ("truth", True),
    "sequence-alone": ("truth", False),
    "cohort": ("cohort_truth", False),
}
OURS = "csd-phase {study}.bcf --map map.plink --threads 2 -o {{out}}.vcf.gz"
TOOLS = {  # the command, and what a panel adds to it
    "beagle": (running.BEAGLE.replace("{out}", "{{out}}") + " gt={study}.vcf.gz", "ref=reference.bref3 impute=false"),
    "shapeit4": ("shapeit4 -I {study}.bcf -M map.gmap -R 20 -T 2 -O {{out}}.bcf", "-H reference.bcf"),
    "eagle": ("bio-eagle --geneticMapFile map.eagle --numThreads 2 --outPrefix {{out}} {eagle}", ""),
    "csdtools": (OURS, "--reference reference.csdp"),
    "csdtools-confidence": (f"{OURS} --confidence", "--reference reference.csdp"),
}
COUNTS = 1, 2, 3, 6, 11, 51, np.inf  # where the bins of minor allele count begin
CLAIMS = 0.5, 0.6, 0.8, 0.95, 0.995, 1.1


def read(path, samples=None):
    """The sites, and the alleles as [site, sample, haplotype]."""
    records = [(scores.site(r), r.genotype.array()[:samples, :2].astype(np.int8)) for r in cyvcf2.VCF(path)]
    return [site for site, _ in records], np.array([alleles for _, alleles in records])


def spoil(truth, errors, missing, rng):
    """Unphased, with a share of the genotypes wrong in one allele, and a share missing."""
    calls = np.empty_like(truth)
    for site, alleles in enumerate(truth):
        calls[site] = np.sort(alleles ^ (rng.random(alleles.shape) < errors / 2))
        calls[site, rng.random(len(alleles)) < missing] = -1
    return calls


def links(result, truth, calls):
    """The heterozygotes that were called rightly: their samples and sites, and whether each is turned."""
    samples, sites = np.nonzero(((truth[..., 0] != truth[..., 1]) & (calls[..., 0] == 0) & (calls[..., 1] == 1)).T)
    return samples, sites, result[sites, samples, 0] != truth[sites, samples, 0]


def by_allele_count(wrong, linked, counts):
    """Each link goes by the rarer of its two alleles."""
    bins = np.digitize(np.minimum(counts[1:], counts[:-1]), COUNTS) - 1
    rates = (
        f"{low}+: {100 * wrong[own].mean():.2f}" for i, low in enumerate(COUNTS) if (own := linked & (bins == i)).any()
    )
    return "    switch % by allele count  " + ", ".join(rates)


def calibration(path, samples, sites, turned, counts):
    claims = np.array([record.format("PP")[:, 0] for record in cyvcf2.VCF(path)])[sites, samples][1:]
    last = np.maximum.accumulate(np.where(counts > 1, np.arange(len(sites)), 0))[:-1]
    right, judged = turned[1:] == turned[last], samples[1:] == samples[last]
    bands = (judged & (low <= claims) & (claims < high) for low, high in pairwise(CLAIMS))
    return "    PP claimed, true  " + "; ".join(
        f"{claims[b].mean():.3f}, {right[b].mean():.4f}" for b in bands if b.any()
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=datasets.MAKERS)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=["beagle", "csdtools"])
    parser.add_argument("--samples", type=int, help="only the first so many")
    parser.add_argument("--errors", type=float, default=0, help="the share of genotypes that are wrong")
    parser.add_argument("--missing", type=float, default=0, help="the share that are missing")
    parser.add_argument("--runs", type=int, default=1, help="the run with the median wall time is reported")
    parser.add_argument("--cache", type=Path, default=running.CACHE)
    options = parser.parse_args()
    folder, (source, with_panel) = (
        datasets.dataset(options.cache.resolve(), options.study, options.seed),
        JOBS[options.job],
    )
    sites, truth = read(folder / f"{source}.bcf", options.samples)
    calls = spoil(truth, options.errors, options.missing, np.random.default_rng(options.seed))
    counts = np.column_stack([truth.sum(axis=(1, 2), dtype=np.int64), np.full(len(truth), truth[0].size)])
    if with_panel:
        panel = {scores.site(r): (r.INFO["AC"], r.INFO["AN"]) for r in cyvcf2.VCF(folder / "reference.bcf", samples=[])}
        counts += [panel[site] for site in sites]
    minor = np.minimum(counts[:, 0], counts[:, 1] - counts[:, 0])
    print("| study | job | tool | wall s | CPU s | peak MB | switch % | wrongly filled % |")
    with tempfile.TemporaryDirectory() as inputs:
        study, names = Path(inputs) / "study", [f"S{i}" for i in range(truth.shape[1])]
        datasets.write_records(
            study, names, sites[-1][0], ((s, c.ravel(), "/") for s, c in zip(sites, calls, strict=True))
        )
        eagle = f"--vcfRef reference.bcf --vcfTarget {study}.bcf" if with_panel else f"--vcf {study}.bcf"
        for tool in options.tools:
            command = f"{TOOLS[tool][0]} {TOOLS[tool][1] if with_panel else ''}".format(study=study, eagle=eagle)
            with tempfile.TemporaryDirectory() as scratch:
                wall, cpu, peak, path = running.measure(command, folder, Path(scratch), options.runs)
                result, gaps = read(path)[1], calls[..., 0] < 0
                samples, places, turned = links(result, truth, calls)
                wrong, linked = np.diff(turned), np.diff(samples) == 0
                filled = (
                    f"{100 * np.mean(result[gaps].sum(axis=1) != truth[gaps].sum(axis=1)):.3f}" if gaps.any() else ""
                )
                costs = f"{wall:.1f} | {cpu:.1f} | {peak:,.0f}"
                rate = 100 * wrong[linked].mean()
                print(f"| {folder.name} | {options.job} | {tool} | {costs} | {rate:.3f} | {filled} |")
                print(by_allele_count(wrong, linked, minor[places]), flush=True)
                if "--confidence" in command:
                    print(calibration(path, samples, places, turned, minor[places]), flush=True)


if __name__ == "__main__":
    main()
