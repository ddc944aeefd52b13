"""The installed commands, in pipes, on terminals and under signals."""

import os
import pty
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from csdtools import __version__
from tests.running import SCRIPTS, shell
from tests.vcf_text import DATA, Vcf

TARGET, REFERENCE, MAP = DATA / "target.vcf.gz", DATA / "reference.vcf.gz", DATA / "chr1.map"


@pytest.mark.parametrize(
    "line",
    [
        "cat {target} | csdtools impute - --reference <(cat {reference}) --map <(cat {map})",
        "gzip -dc {reference} | csd-impute <(gzip -dc {target}) --reference - --map {map} -Oz -o /dev/stdout | gzip -d",
        "cat {reference} | csd-panel - -o - > p && csd-impute {target} --reference p --map - --threads 2 < {map}",
    ],
)
def test_pipes(tmp_path, clean, line):
    done = shell(line.format(target=TARGET, reference=REFERENCE, map=MAP), tmp_path)
    assert done.returncode == 0, done.stderr
    assert Vcf.parse(done.stdout).rows == clean.rows
    assert "\x1b" not in done.stderr


@pytest.mark.parametrize("threads", [1, 2])
def test_a_pipe_that_is_cut_between_blocks(tmp_path, panel, threads):
    done = shell(f"head -c -28 {TARGET} | csd-impute - --reference {panel} --threads {threads} -o out.vcf", tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "standard input" in done.stderr
    assert "truncated" in done.stderr


@pytest.mark.parametrize("name", ["/dev/stderr", "/dev/fd/2", "/proc/self/fd/2"])
def test_a_log_that_a_descriptor_leads_to_is_not_replaced(tmp_path, name):
    shell(f"echo earlier > log; csd-chunk {TARGET} -o {name} 2>> log", tmp_path)
    assert all(words in (tmp_path / "log").read_text() for words in ("earlier", "#chrom", "done in"))


def test_head_ends_the_run_quietly(tmp_path, panel):
    done = shell(f"csd-impute {TARGET} --reference {panel} --quiet --threads 2 | head -1", tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (141, "##fileformat=VCFv4.2\n", "")


def test_a_full_disk_leaves_the_earlier_file(tmp_path, panel):
    (tmp_path / "out.vcf").write_text("earlier")
    done = shell(f"ulimit -f 50; csd-impute {TARGET} --reference {panel} -o out.vcf --quiet", tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith("csd-impute: error: out.vcf cannot be written")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.vcf", "earlier")]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_signals_leave_no_output(tmp_path, panel, number, status):
    """The target is a pipe that stays open, so the signal comes while the command waits for it."""
    command = [SCRIPTS / "csd-impute", "-", "--reference", panel, "-o", tmp_path / "out.vcf", "--quiet"]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731  (background jobs ignore it)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=restore) as process:
        while not list(tmp_path.iterdir()):
            assert process.poll() is None
            time.sleep(0.05)
        time.sleep(0.3)
        process.send_signal(number)
        assert (process.wait(20), process.stderr.read()) == (status, b"")
    assert [path.suffix for path in tmp_path.iterdir()] == ([".part"] if number == signal.SIGKILL else [])


def test_a_terminal_gets_a_bar_and_then_the_summary(tmp_path, panel):
    ours, theirs = pty.openpty()
    command = [SCRIPTS / "csd-impute", TARGET, "--reference", panel, "-o", tmp_path / "out.bcf"]
    shown = b""
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "100"}) as process:
        os.close(theirs)
        with suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    assert process.returncode == 0
    assert shown.index(b"imputing chr1:") < shown.rindex(b"100%") < shown.index(b"records typed: 300")


def test_odd_names_stay_text(runner, target, clean):
    target.samples[:3] = 'a "b", c', "Zoë[/red]", "##x=<y>"
    path = target.write(runner.folder / "data:odd\n##contig=<ID=x>\tname.vcf")
    result = runner.impute(path)
    assert (result.samples, result.rows) == (target.samples, clean.rows)
    assert len(result.header) == len(clean.header)
    assert not any("csdtools" in line for line in runner.impute(path, "--no-version").header)


@pytest.mark.parametrize("command", ["csdtools", "csd-impute", "csd-panel", "csdtools panel"])
def test_version_and_help_load_nothing_heavy(tmp_path, command):
    assert shell(f"{command} --version", tmp_path).stdout == f"csdtools {__version__}\n"
    done = shell(f"PYTHONPROFILEIMPORTTIME=1 {command} --help", tmp_path)
    assert done.stdout.startswith(f"Usage: {command} ")
    assert "numpy" not in done.stderr
