import csv
import os
import re
import shutil
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.running import SCRIPTS, shell
from tests.vcf_text import DATA, Vcf, accuracy, switch_rate

ROOT = Path(__file__).parent.parent
SNAKEMAKE = f"snakemake -s {ROOT}/workflow/Snakefile --configfile {ROOT}/config/config.yaml --cores 2"


def test_a_killed_run_resumes_and_is_as_accurate_as_one_job(runner, target, truth):
    folder = runner.folder
    (folder / "data").symlink_to(DATA)
    unphased = target.unphased().write(folder / "it's a $tudy.vcf")
    line = f"""{SNAKEMAKE} --config "target=it's a \\$tudy.vcf" rho=True"""
    environment = os.environ | {"PATH": f"{SCRIPTS}:{os.environ['PATH']}"}
    with subprocess.Popen(line, shell=True, cwd=folder, env=environment, start_new_session=True) as first:
        while not (folder / "results/logs/phase").exists() or len(list(folder.glob("results/logs/phase/*"))) < 2:
            assert first.poll() is None
            time.sleep(0.02)
        os.killpg(first.pid, signal.SIGKILL)
    assert not (folder / "results/phased.bcf").exists()
    packed = (folder / "results/panel.csdp").stat().st_mtime_ns
    done = shell(f"{line} --unlock && {line} --rerun-incomplete", folder)
    assert done.returncode == 0, done.stderr
    assert (folder / "results/panel.csdp").stat().st_mtime_ns == packed
    assert (folder / "results/chunks.tsv").read_text().count("\n") > 2
    assert (folder / "results/imputed.bcf.csi").exists()
    assert (folder / "results/report.html").exists()
    assert (folder / "results/rho.tsv.gz").exists()
    chunked, whole = Vcf.read(folder / "results/imputed.bcf"), runner.impute(unphased)
    assert [row.key for row in chunked.rows] == [row.key for row in whole.rows]
    assert accuracy(chunked, truth) > accuracy(whole, truth) - 0.01
    assert switch_rate(Vcf.read(folder / "results/phased.bcf").haplotypes(), target.haplotypes()) < 0.05


def test_a_misspelt_setting_is_refused(tmp_path):
    done = shell(f"{SNAKEMAKE} --config referense=panel.bcf --dry-run", tmp_path)
    assert done.returncode
    assert "referense" in done.stderr + done.stdout


def write_messy_fileset(folder, truth, typed, reference, genetic_map):
    """The haplotypes serve as chromosome 1 and, for other people, as X. Every other sample is male.

    Return the true dosages of each chromosome, in which a male's one allele counts twice, and where his PAR ends.
    """
    random = np.random.default_rng(1)
    haplotypes = truth.haplotypes()
    positions = np.array([row.pos for row in truth.rows])
    par_end = int(np.quantile(positions, 0.15))
    on_x = np.roll(haplotypes, 7, axis=1)
    on_x[positions > par_end, ::2, 1] = on_x[positions > par_end, ::2, 0]
    dosages = {"1": haplotypes.sum(axis=2), "23": on_x.sum(axis=2)}
    markers = [(0, 0, "A", "G", dosages["1"][site]) for site in range(3)]
    for chrom, counts in dosages.items():
        for row, calls in zip(truth.rows, counts, strict=True):
            if row.key in typed:
                alleles = row.ref, row.alt
                if random.random() < 0.2:
                    alleles = [allele.translate(str.maketrans("ACGT", "TGCA")) for allele in alleles]
                is_swapped = random.random() < 0.3
                name = 25 if chrom == "23" and row.pos <= par_end else int(chrom)
                marker = name, row.pos, *(alleles[::-1] if is_swapped else alleles), 2 - calls if is_swapped else calls
                markers += [marker] * (1 + (random.random() < 0.03))
    markers += [(26, 100 + site, "A", "G", 2 * haplotypes[site, :, 0]) for site in range(5)]
    markers.sort(key=lambda marker: marker[:2])
    bim = [f"{chrom} probe{n} 0 {position} {alt} {ref}\n" for n, (chrom, position, ref, alt, _) in enumerate(markers)]
    (folder / "study.bim").write_text("".join(bim))
    (folder / "study.fam").write_text("".join(f"F{n} P{n} 0 0 {1 + n % 2} -9\n" for n in range(len(truth.samples))))
    codes = np.array([3, 2, 0], np.uint8)[[marker[4] for marker in markers]]
    codes[random.random(codes.shape) < 0.01] = 1
    bits = np.unpackbits(codes[..., None], axis=2, count=2, bitorder="little").reshape(len(codes), -1)
    (folder / "study.bed").write_bytes(b"\x6c\x1b\x01" + np.packbits(bits, axis=1, bitorder="little").tobytes())
    half = len(reference.samples) // 2
    x_rows = [
        replace(row, cells=[cell[0] for cell in row.cells[:half]] + row.cells[half:]) if row.pos > par_end else row
        for row in reference.rows
    ]
    for name, rows in ("1", reference.rows), ("X", x_rows):
        Vcf(reference.samples, rows).on(f"chr{name}").write(folder / f"panel.chr{name}.vcf.gz")
        (folder / f"chr{name}.map").write_text(re.sub(r"(?m)^\S+", name, genetic_map.read_text()))
    return dosages, par_end


def run_association(folder, phenotypes, par_end, sizes):
    """Run the recipe of the manual, and return the rows of plink2's table."""
    values = "".join(f"P{n}\t{value}\n" for n, value in enumerate(phenotypes))
    (folder / "phenotypes.tsv").write_text(f"#IID\ttrait\n{values}")
    settings, commands = re.search(
        r"```yaml\n(target: study.bed.*?)```\s+```console\n(.*?)```", (ROOT / "docs/clusters.md").read_text(), re.DOTALL
    ).groups()
    (folder / "gwas.yaml").write_text(settings + sizes)
    commands = commands.replace("--cores 8", f"--cores 2 -s {ROOT}/workflow/Snakefile")
    done = shell("set -e\n" + commands.replace("--split-par b38", f"--split-par {par_end} 999999999"), folder)
    assert done.returncode == 0, done.stderr[-3000:] + done.stdout[-1000:]
    rows = csv.DictReader((folder / "gwas.trait.glm.linear").read_text().splitlines(), delimiter="\t")
    return [row for row in rows if row["P"] != "NA"]


@pytest.mark.skipif(not shutil.which("plink2"), reason="needs plink2")
def test_from_a_messy_plink_fileset_to_a_causal_variant_that_was_not_typed(tmp_path, target, truth, reference):
    typed = {row.key for row in target.rows}
    dosages, par_end = write_messy_fileset(tmp_path, truth, typed, reference, DATA / "chr1.map")
    untyped = [site for site, row in enumerate(truth.rows) if row.key not in typed and row.pos > par_end]
    causal = max(untyped, key=lambda site: dosages["23"][site].var())
    noise = np.random.default_rng(1).normal(0, 0.1, len(truth.samples))
    sizes = "cm: 0.3\nmarkers: 140\noverlap_cm: 0.1\noverlap_markers: 40\n"
    rows = run_association(tmp_path, dosages["23"][causal] + noise, par_end, sizes)
    at_cause = next(row for row in rows if (row["#CHROM"], int(row["POS"])) == ("X", truth.rows[causal].pos))
    assert float(at_cause["P"]) < 1e-10
    lead = min(rows, key=lambda row: float(row["P"]))
    at_lead = [row.pos for row in truth.rows].index(int(lead["POS"]))
    assert lead["#CHROM"] == "X"
    assert abs(np.corrcoef(dosages["23"][[at_lead, causal]])[0, 1]) == pytest.approx(1)

    imputed = Vcf.read(tmp_path / "results/imputed.bcf")
    assert list(dict.fromkeys(row.chrom for row in imputed.rows)) == ["0", "1", "X", "MT"]
    assert accuracy(replace(imputed, rows=[row for row in imputed.rows if row.chrom == "1"]), truth) > 0.85
    for row in (row for row in imputed.rows if row.chrom == "X" and "IMPUTED" in row.tags):
        assert {len(call) for call in row.genotypes[::2]} == {3 if row.pos <= par_end else 1}
    # Had the calls that phasing filled been taken for typed, every dosage at a typed site would be whole.
    assert any(np.any(row.dosages % 1) for row in imputed.rows if row.chrom == "1" and "TYPED" in row.tags)
    reports = sorted(path.name for path in tmp_path.glob("results/report*"))
    assert reports == ["report.1.html", "report.X.html", "report.html"]
