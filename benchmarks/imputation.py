"""Run csd-impute beside its peers, each as a whole process at its default settings, and print a table.

Panels are put into each tool's own format beforehand, untimed. docs/benchmarks.md says what to install.
"""

import argparse
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

import datasets
import scores

PANELS = {
    "reference.bref3": "bref3 reference.vcf.gz > {out}",
    "reference.msav": "minimac4 --compress-reference reference.bcf > {out}",
    "reference.csdp": "csd-panel reference.bcf --threads 2 -o {out}",
}
BEAGLE = "java -Xmx16g -jar /usr/share/beagle/beagle.jar nthreads=2 map=map.plink ref=reference.bref3 out={out}"
OURS = "csd-impute array_phased.bcf --map map.plink -o {out}"
TOOLS = {
    "beagle": f"{BEAGLE} gt=array_phased.vcf.gz",
    "beagle-one-sample": f"{BEAGLE} gt=one_sample.vcf.gz",
    "minimac": "minimac4 reference.msav array_phased.bcf -t 2 -f GT,DS -O vcf.gz -o {out}.vcf.gz",
    "csdtools": f"{OURS}.vcf.gz --reference reference.csdp --threads 2",
    "csdtools-one-thread": f"{OURS}.vcf.gz --reference reference.csdp",
    "csdtools-one-sample": f"{OURS}.vcf.gz --reference reference.csdp --threads 2 --samples S0",
    "csdtools-bcf-output": f"{OURS}.bcf --reference reference.csdp --threads 2",
    "csdtools-bcf-panel": f"{OURS}.vcf.gz --reference reference.bcf --threads 2",
}
INPUTS = PANELS | {"one_sample.vcf.gz": "bcftools view -s S0 -Oz -o {out} array_phased.bcf"}


def prepare(command, folder):
    for name, recipe in INPUTS.items():
        if name in command and not (folder / name).exists():
            subprocess.run(recipe.format(out="unfinished"), shell=True, check=True, cwd=folder, capture_output=True)
            (folder / "unfinished").rename(folder / name)


def measure(command, folder, scratch):
    """Wall seconds, CPU seconds and peak MB."""
    usage = scratch / "usage"
    arguments = shlex.split(command.format(out=shlex.quote(str(scratch / "out"))))
    start = time.perf_counter()
    subprocess.run(
        ["/usr/bin/time", "-f", "%U %S %M", "-o", usage, *arguments], cwd=folder, check=True, capture_output=True
    )
    wall = time.perf_counter() - start
    user, system, peak = map(float, usage.read_text().split())
    return wall, user + system, peak / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=datasets.MAKERS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=["beagle", "csdtools"])
    parser.add_argument("--runs", type=int, default=1, help="the run with the median wall time is reported")
    parser.add_argument("--calibration", action="store_true", help="also compare the claimed R2 with the true r²")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "csdtools-benchmarks")
    options = parser.parse_args()
    folder = datasets.dataset(options.cache.resolve(), options.study, options.seed)
    print("| study | tool | wall s | CPU s | peak MB | output MB | r² rare | r² low | r² common |")
    for tool in options.tools:
        prepare(TOOLS[tool], folder)
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            wall, cpu, peak = sorted(measure(TOOLS[tool], folder, scratch) for _ in range(options.runs))[
                options.runs // 2
            ]
            (result,) = [*scratch.glob("out.vcf.gz"), *scratch.glob("out.bcf")]
            size, sites = result.stat().st_size / 1e6, scores.site_sums(result, folder)
        figures = " | ".join(f"{value:.4f}" for value in scores.accuracy(sites).values())
        print(f"| {folder.name} | {tool} | {wall:.2f} | {cpu:.1f} | {peak:,.0f} | {size:.1f} | {figures} |", flush=True)
        for claimed, true, count in scores.calibration(sites) if options.calibration else []:
            print(f"    claimed {claimed:.2f}, true {true:.2f}, at {count:,} sites")


if __name__ == "__main__":
    main()
