"""Run csd-phase and other phasing tools, each as a whole process at its default settings, and print a table.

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

# Each job has the file with the true phase, and whether a panel is used.
JOBS = {
    "array-panel": ("array_phased", True),
    "array-alone": ("array_phased", False),
    "sequence-panel": ("truth", True),
    "sequence-alone": ("truth", False),
    "cohort": ("cohort_truth", False),
}
CSD_PHASE = "csd-phase {study}.bcf --map map.plink --threads 2 -o {{out}}.vcf.gz"
# Each tool has its command, and the options that are added when there is a panel.
TOOLS = {
    "beagle": (running.BEAGLE.replace("{out}", "{{out}}") + " gt={study}.vcf.gz", "ref=reference.bref3 impute=false"),
    "shapeit4": ("shapeit4 -I {study}.bcf -M map.gmap -R 20 -T 2 -O {{out}}.bcf", "-H reference.bcf"),
    "shapeit5": ("phase_common -I {study}.bcf -M map.gmap -R 20 -T 2 -O {{out}}.bcf", "-H reference.bcf"),
    "eagle": ("bio-eagle --geneticMapFile map.eagle --numThreads 2 --outPrefix {{out}} {eagle_inputs}", ""),
    "csdtools": (CSD_PHASE, "--reference reference.csdp"),
    "csdtools-confidence": (f"{CSD_PHASE} --confidence", "--reference reference.csdp"),
}
MINOR_COUNT_EDGES = 1, 2, 3, 6, 11, 51, np.inf
PP_EDGES = 0.5, 0.6, 0.8, 0.95, 0.995, 1.1


def read(path, num_samples=None):
    """Return the sites, and the alleles as [site, sample, haplotype]."""
    sites = []
    alleles = []
    for record in cyvcf2.VCF(path):
        sites.append(scores.site(record))
        alleles.append(record.genotype.array()[:num_samples, :2].astype(np.int8))
    return sites, np.array(alleles)


def spoil(truth, error_share, missing_share, rng):
    """Remove the phase, make one allele wrong in a share of the genotypes, and make another share missing."""
    calls = np.empty_like(truth)
    for site, alleles in enumerate(truth):
        calls[site] = np.sort(alleles ^ (rng.random(alleles.shape) < error_share / 2))
        calls[site, rng.random(len(alleles)) < missing_share] = -1
    return calls


def minor_allele_counts(sites, truth, folder, with_panel):
    """Count the rarer allele of each site among the study's haplotypes, and the panel's if one is used."""
    counts = np.column_stack([truth.sum(axis=(1, 2), dtype=np.int64), np.full(len(truth), truth[0].size)])
    if with_panel:
        panel_counts = scores.reference_counts(folder)
        counts += [panel_counts[site] for site in sites]
    alt_counts, totals = counts.T
    return np.minimum(alt_counts, totals - alt_counts)


def heterozygotes(phased, truth, calls):
    """List the heterozygotes that `spoil` left intact, by sample and then by site.

    Returns their samples, their sites, and whether the phased file has each in the opposite order to the truth.
    """
    is_intact = (truth[..., 0] != truth[..., 1]) & (calls[..., 0] == 0) & (calls[..., 1] == 1)
    samples, sites = np.nonzero(is_intact.T)
    return samples, sites, phased[sites, samples, 0] != truth[sites, samples, 0]


def wrongly_filled(phased, truth, calls):
    """Format the percentage of missing calls that were filled with the wrong genotype, if any were missing."""
    is_missing = calls[..., 0] < 0
    if not is_missing.any():
        return ""
    return f"{100 * np.mean(phased[is_missing].sum(axis=1) != truth[is_missing].sum(axis=1)):.3f}"


def print_by_allele_count(is_switch, is_link, minor_counts):
    """Print the switch errors by allele count. Each link is classed by the rarer of its two alleles."""
    link_counts = np.minimum(minor_counts[1:], minor_counts[:-1])
    cells = []
    for low, high in pairwise(MINOR_COUNT_EDGES):
        in_bin = is_link & (low <= link_counts) & (link_counts < high)
        if in_bin.any():
            cells.append(f"{low}+: {100 * is_switch[in_bin].mean():.2f}")
    print("    switch % by allele count ", ", ".join(cells), flush=True)


def print_calibration(path, samples, sites, is_reversed, minor_counts):
    """Print the mean PP and the share of links that are right, in bands of PP."""
    claims = np.array([record.format("PP")[:, 0] for record in cyvcf2.VCF(path)])[sites, samples][1:]
    # PP is about the phase relative to the last heterozygote that is not a singleton.
    previous = np.maximum.accumulate(np.where(minor_counts > 1, np.arange(len(sites)), 0))[:-1]
    is_right = is_reversed[1:] == is_reversed[previous]
    is_link = samples[1:] == samples[previous]
    cells = []
    for low, high in pairwise(PP_EDGES):
        in_band = is_link & (low <= claims) & (claims < high)
        if in_band.any():
            cells.append(f"{claims[in_band].mean():.3f}, {is_right[in_band].mean():.4f}")
    print("    PP claimed, true ", "; ".join(cells), flush=True)


def command_for(tool, study, with_panel):
    command, panel_options = TOOLS[tool]
    if not with_panel:
        return command.format(study=study, eagle_inputs=f"--vcf {study}.bcf")
    eagle_inputs = f"--vcfRef reference.bcf --vcfTarget {study}.bcf"
    return f"{command} {panel_options}".format(study=study, eagle_inputs=eagle_inputs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=datasets.MAKERS)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=["beagle", "csdtools"])
    parser.add_argument("--samples", type=int, help="phase only this many samples, from the start of the file")
    parser.add_argument("--errors", type=float, default=0, help="make this share of the genotypes wrong")
    parser.add_argument("--missing", type=float, default=0, help="make this share of the genotypes missing")
    parser.add_argument("--runs", type=int, default=1, help="run each tool this often, and report the median run")
    parser.add_argument("--cache", type=Path, default=running.CACHE)
    options = parser.parse_args()
    folder = datasets.dataset(options.cache.resolve(), options.study, options.seed)
    truth_name, with_panel = JOBS[options.job]
    sites, truth = read(folder / f"{truth_name}.bcf", options.samples)
    calls = spoil(truth, options.errors, options.missing, np.random.default_rng(options.seed))
    minor_counts = minor_allele_counts(sites, truth, folder, with_panel)
    print("| study | job | tool | wall s | CPU s | peak MB | switch % | wrongly filled % |")
    with tempfile.TemporaryDirectory() as inputs:
        study = Path(inputs) / "study"
        records = ((site, alleles.ravel(), "/") for site, alleles in zip(sites, calls, strict=True))
        datasets.write_records(study, [f"S{i}" for i in range(truth.shape[1])], sites[-1][0], records)
        for tool in options.tools:
            command = command_for(tool, study, with_panel)
            with tempfile.TemporaryDirectory() as scratch:
                wall, cpu, peak, path = running.measure(command, folder, Path(scratch), options.runs)
                _, phased = read(path)
                het_samples, het_sites, is_reversed = heterozygotes(phased, truth, calls)
                is_switch = np.diff(is_reversed)
                is_link = np.diff(het_samples) == 0
                costs = f"{wall:.1f}", f"{cpu:.1f}", f"{peak:,.0f}"
                errors = f"{100 * is_switch[is_link].mean():.3f}", wrongly_filled(phased, truth, calls)
                running.print_row(folder.name, options.job, tool, *costs, *errors)
                print_by_allele_count(is_switch, is_link, minor_counts[het_sites])
                if "--confidence" in command:
                    print_calibration(path, het_samples, het_sites, is_reversed, minor_counts[het_sites])


if __name__ == "__main__":
    main()
