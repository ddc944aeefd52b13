"""Time a tool as a whole process. The inputs that it needs are made beforehand, and that is not timed."""

import shlex
import subprocess
import time
from pathlib import Path

CACHE = Path.home() / ".cache" / "csdtools-benchmarks"
BEAGLE = "java -Xmx16g -jar /usr/share/beagle/beagle.jar nthreads=2 map=map.plink out={out}"
# These shell commands make the files that only some tools need.
INPUTS = {
    "reference.bref3": "bref3 reference.vcf.gz > {out}",
    "reference.msav": "minimac4 --compress-reference reference.bcf > {out}",
    "reference.csdp": "csd-panel reference.bcf --threads 2 -o {out}",
    "one_sample.vcf.gz": "bcftools view -s S0 -Oz -o {out} array_phased.bcf",
    "array_unphased.vcf.gz": "bcftools +setGT array_phased.bcf -Oz -o {out} -- -t a -n u",
    "map.gmap": "awk 'BEGIN {{print \"pos chr cM\"}} {{print $4, $1, $3}}' map.plink > {out}",
    "map.eagle": "awk 'BEGIN {{print \"chr position COMBINED_rate(cM/Mb) Genetic_Map(cM)\"}} {{print $1, $4, 0, $3}}' "
    "map.plink > {out}",
}


def print_row(*cells):
    """Print one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def prepare(command, folder):
    """Make any of the INPUTS that the command names and the folder lacks."""
    for name, recipe in INPUTS.items():
        if name in command and not (folder / name).exists():
            subprocess.run(recipe.format(out="unfinished"), shell=True, check=True, cwd=folder, capture_output=True)
            (folder / "unfinished").rename(folder / name)


def measure_once(command, folder, scratch):
    """Return the wall seconds, CPU seconds and peak MB of a command. Its `{out}` becomes a path in `scratch`."""
    usage = scratch / "usage"
    arguments = shlex.split(command.format(out=shlex.quote(str(scratch / "out"))))
    start = time.perf_counter()
    subprocess.run(
        ["/usr/bin/time", "-f", "%U %S %M", "-o", usage, *arguments], cwd=folder, check=True, capture_output=True
    )
    wall = time.perf_counter() - start
    user, system, peak_kb = map(float, usage.read_text().split())
    return wall, user + system, peak_kb / 1024


def measure(command, folder, scratch, runs):
    """Return the costs of the run with the median wall time, as `measure_once` does, and then the output file."""
    prepare(command, folder)
    costs = sorted(measure_once(command, folder, scratch) for _ in range(runs))[runs // 2]
    (result,) = [*scratch.glob("out.vcf.gz"), *scratch.glob("out.bcf"), *scratch.glob("out.t[sr]*")]
    return *costs, result
