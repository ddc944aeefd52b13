"""Run csd-impute beside its peers, each as a whole process at its default settings, and print a table.

Panels are put into each tool's own format beforehand, untimed. docs/benchmarks.md says what to install.
"""

import argparse
import tempfile
from pathlib import Path

import datasets
import running
import scores

BEAGLE = f"{running.BEAGLE} ref=reference.bref3"
OURS = "csd-impute array_phased.bcf --map map.plink -o {out}"
TOOLS = {
    "beagle": f"{BEAGLE} gt=array_phased.vcf.gz",
    "beagle-one-sample": f"{BEAGLE} gt=one_sample.vcf.gz",
    "beagle-unphased": f"{BEAGLE} gt=array_unphased.vcf.gz",
    "minimac": "minimac4 reference.msav array_phased.bcf -t 2 -f GT,DS -O vcf.gz -o {out}.vcf.gz",
    "csdtools": f"{OURS}.vcf.gz --reference reference.csdp --threads 2",
    "csdtools-unphased": f"{OURS}.vcf.gz --reference reference.csdp --threads 2".replace(
        "phased.bcf", "unphased.vcf.gz"
    ),
    "csdtools-one-thread": f"{OURS}.vcf.gz --reference reference.csdp",
    "csdtools-one-sample": f"{OURS}.vcf.gz --reference reference.csdp --threads 2 --samples S0",
    "csdtools-bcf-output": f"{OURS}.bcf --reference reference.csdp --threads 2",
    "csdtools-bcf-panel": f"{OURS}.vcf.gz --reference reference.bcf --threads 2",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=datasets.MAKERS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=["beagle", "csdtools"])
    parser.add_argument("--runs", type=int, default=1, help="the run with the median wall time is reported")
    parser.add_argument("--calibration", action="store_true", help="also compare the claimed R2 with the true r²")
    parser.add_argument("--cache", type=Path, default=running.CACHE)
    options = parser.parse_args()
    folder = datasets.dataset(options.cache.resolve(), options.study, options.seed)
    print("| study | tool | wall s | CPU s | peak MB | output MB | r² rare | r² low | r² common |")
    for tool in options.tools:
        with tempfile.TemporaryDirectory() as scratch:
            wall, cpu, peak, result = running.measure(TOOLS[tool], folder, Path(scratch), options.runs)
            size, sites = result.stat().st_size / 1e6, scores.site_sums(result, folder)
        figures = " | ".join(f"{value:.4f}" for value in scores.accuracy(sites).values())
        print(f"| {folder.name} | {tool} | {wall:.2f} | {cpu:.1f} | {peak:,.0f} | {size:.1f} | {figures} |", flush=True)
        for claimed, true, count in scores.calibration(sites) if options.calibration else []:
            print(f"    claimed {claimed:.2f}, true {true:.2f}, at {count:,} sites")


if __name__ == "__main__":
    main()
