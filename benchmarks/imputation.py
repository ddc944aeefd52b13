"""Run csd-impute and other imputation tools, each as a whole process at its default settings, and print a table.

Panels are converted to each tool's own format beforehand, which is not timed. docs/benchmarks.md says what to install.
"""

import argparse
import tempfile
from pathlib import Path

import datasets
import running
import scores

BEAGLE = f"{running.BEAGLE} ref=reference.bref3"
CSD_IMPUTE = "csd-impute array_phased.bcf --map map.plink -o {out}"
TOOLS = {
    "beagle": f"{BEAGLE} gt=array_phased.vcf.gz",
    "beagle-one-sample": f"{BEAGLE} gt=one_sample.vcf.gz",
    "beagle-unphased": f"{BEAGLE} gt=array_unphased.vcf.gz",
    "minimac": "minimac4 reference.msav array_phased.bcf -t 2 -f GT,DS -O vcf.gz -o {out}.vcf.gz",
    "csdtools": f"{CSD_IMPUTE}.vcf.gz --reference reference.csdp --threads 2",
    "csdtools-unphased": (
        "csd-impute array_unphased.vcf.gz --map map.plink -o {out}.vcf.gz --reference reference.csdp --threads 2"
    ),
    "csdtools-one-thread": f"{CSD_IMPUTE}.vcf.gz --reference reference.csdp",
    "csdtools-one-sample": f"{CSD_IMPUTE}.vcf.gz --reference reference.csdp --threads 2 --samples S0",
    "csdtools-indexed": f"{CSD_IMPUTE}.vcf.gz --reference reference.csdp --threads 2 -W",
    "csdtools-bcf-output": f"{CSD_IMPUTE}.bcf --reference reference.csdp --threads 2",
    "csdtools-bcf-panel": f"{CSD_IMPUTE}.vcf.gz --reference reference.bcf --threads 2",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=datasets.MAKERS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=["beagle", "csdtools"])
    parser.add_argument("--runs", type=int, default=1, help="run each tool this often, and report the median run")
    parser.add_argument("--calibration", action="store_true", help="also compare the claimed R2 with the true r²")
    parser.add_argument("--cache", type=Path, default=running.CACHE)
    options = parser.parse_args()
    folder = datasets.dataset(options.cache.resolve(), options.study, options.seed)
    print("| study | tool | wall s | CPU s | peak MB | output MB | r² rare | r² low | r² common | rare sum |")
    for tool in options.tools:
        with tempfile.TemporaryDirectory() as scratch:
            wall, cpu, peak, result = running.measure(TOOLS[tool], folder, Path(scratch), options.runs)
            output_mb = result.stat().st_size / 1e6
            sites = scores.site_sums(result, folder)
        costs = f"{wall:.2f}", f"{cpu:.1f}", f"{peak:,.0f}", f"{output_mb:.1f}"
        accuracies = [f"{value:.4f}" for value in scores.accuracy(sites).values()]
        true_sum, dosage_sum = sites[sites[:, 1] < scores.BINS["rare"], 4:6].sum(axis=0)
        running.print_row(folder.name, tool, *costs, *accuracies, f"{dosage_sum / true_sum:.2f}")
        if options.calibration:
            for claimed, true, count in scores.calibration(sites):
                print(f"    claimed {claimed:.2f}, true {true:.2f}, at {count:,} sites")


if __name__ == "__main__":
    main()
