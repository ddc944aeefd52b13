import os
import signal
import subprocess
import time
from pathlib import Path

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
    assert (folder / "results/rho.tsv.gz").exists()
    chunked, whole = Vcf.read(folder / "results/imputed.bcf"), runner.impute(unphased)
    assert [row.key for row in chunked.rows] == [row.key for row in whole.rows]
    assert accuracy(chunked, truth) > accuracy(whole, truth) - 0.01
    assert switch_rate(Vcf.read(folder / "results/phased.bcf").haplotypes(), target.haplotypes()) < 0.05


def test_a_misspelt_setting_is_refused(tmp_path):
    done = shell(f"{SNAKEMAKE} --config referense=panel.bcf --dry-run", tmp_path)
    assert done.returncode
    assert "referense" in done.stderr + done.stdout
