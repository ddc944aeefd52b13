"""The accuracy of chunks against one run: python benchmarks/chunks.py [--seed N] [OPTIONS OF csd-chunk]"""

import argparse
import csv
import subprocess
import tempfile

import datasets
import running

STEPS = {
    "phase alone": "csd-phase array_unphased.vcf.gz",
    "impute": "csd-impute array_unphased.vcf.gz --reference reference.csdp",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    options, cutting = parser.parse_known_args()
    folder = datasets.dataset(running.CACHE, "chromosome", options.seed)

    def run(line):
        running.prepare(line, folder)
        done = subprocess.run([*line.split(), "--quiet"], cwd=folder, check=True, stdout=subprocess.PIPE, text=True)
        return list(csv.DictReader(done.stdout.splitlines(), delimiter="\t"))

    regions = [row["region"] for row in run(f"csd-chunk array_phased.bcf --map map.plink {' '.join(cutting)}")]
    for name, line in STEPS.items():
        for parts in [datasets.CONTIG], regions:
            with tempfile.TemporaryDirectory() as scratch:
                files = [f"{scratch}/{number}.bcf" for number in range(len(parts))]
                for region, file in zip(parts, files, strict=True):
                    run(f"{line} --map map.plink --threads 2 -r {region} -o {file}")
                run(f"csd-ligate {' '.join(files)} --threads 2 -o {scratch}/all.bcf")
                rows = run(f"csd-compare {scratch}/all.bcf --truth truth.bcf --reference reference.csdp")
            wanted = ["switch_error_rate", *["broad_dosage_r2"] * (name == "impute")]
            print("|", name, "|", len(parts), *(f"| {row['value']}" for row in rows if row["measure"] in wanted), "|")


if __name__ == "__main__":
    main()
