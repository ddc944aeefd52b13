"""Compare the accuracy of a chromosome that is run in chunks with that of a single run.

Any option that is not listed here is passed on to csd-chunk.
"""

import argparse
import csv
import subprocess
import tempfile

import datasets
import running

# Each job has its command, and the measures of csd-compare that are reported for it.
JOBS = {
    "phase alone": ("csd-phase array_unphased.vcf.gz", ["switch_error_rate"]),
    "impute": ("csd-impute array_unphased.vcf.gz --reference reference.csdp", ["switch_error_rate", "broad_dosage_r2"]),
}


def run(command, folder):
    """Run a command in a study's folder, and return the rows of the table that it prints."""
    running.prepare(command, folder)
    process = subprocess.run([*command.split(), "--quiet"], cwd=folder, check=True, stdout=subprocess.PIPE, text=True)
    return list(csv.DictReader(process.stdout.splitlines(), delimiter="\t"))


def score(command, regions, folder):
    """Run a command on each region, join the results, and return the rows of csd-compare."""
    with tempfile.TemporaryDirectory() as scratch:
        files = [f"{scratch}/{number}.bcf" for number in range(len(regions))]
        for region, file in zip(regions, files, strict=True):
            run(f"{command} --map map.plink --threads 2 -r {region} -o {file}", folder)
        run(f"csd-ligate {' '.join(files)} --threads 2 -o {scratch}/all.bcf", folder)
        return run(f"csd-compare {scratch}/all.bcf --truth truth.bcf --reference reference.csdp", folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    options, chunk_options = parser.parse_known_args()
    folder = datasets.dataset(running.CACHE, "chromosome", options.seed)
    chunks = run(f"csd-chunk array_phased.bcf --map map.plink {' '.join(chunk_options)}", folder)
    for name, (command, measures) in JOBS.items():
        for regions in [datasets.CONTIG], [chunk["region"] for chunk in chunks]:
            values = [row["value"] for row in score(command, regions, folder) if row["measure"] in measures]
            running.print_row(name, len(regions), *values)


if __name__ == "__main__":
    main()
