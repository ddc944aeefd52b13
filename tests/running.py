"""Run the commands, in this process or as users do."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr
from pathlib import Path
from typing import NamedTuple

import pytest

from csdtools.cli.main import run
from tests.vcf_text import DATA, Vcf

SCRIPTS = Path(sys.executable).parent


class Outcome(NamedTuple):
    status: int
    messages: str


class Runner:
    def __init__(self, folder, panel):
        self.folder, self.panel = folder, panel

    def run(self, command, *arguments):
        with redirect_stderr(io.StringIO()) as messages, pytest.raises(SystemExit) as stop:
            run(command, [str(argument) for argument in arguments])
        return Outcome(stop.value.code, messages.getvalue())

    def attempt(self, target, *options, reference=None, genetic_map=DATA / "chr1.map", output="out.vcf"):
        """Inputs are paths, or Vcf objects to write first."""
        target, reference = (
            file.write(self.folder / name) if isinstance(file, Vcf) else file
            for file, name in ((target, "target.vcf"), (reference or self.panel, "reference.vcf"))
        )
        options += ("--map", genetic_map) if genetic_map else ()
        return self.run("impute", target, "--reference", reference, "-o", self.folder / output, *options)

    def impute(self, target, *options, **files):
        """The result, with the summary's counts as `counts`."""
        outcome = self.attempt(target, "--summary", self.folder / "summary.json", *options, **files)
        assert outcome.status == 0, outcome.messages
        result = Vcf.read(self.folder / files.get("output", "out.vcf"))
        result.summary = json.loads((self.folder / "summary.json").read_text())
        result.counts = result.summary["counts"]
        return result

    def phase(self, target, *options, output="out.vcf", name="target.vcf"):
        """As `impute`, but with no reference unless the options give one."""
        path = target.write(self.folder / name) if isinstance(target, Vcf) else target
        summary = self.folder / "summary.json"
        outcome = self.run("phase", path, "-o", self.folder / output, "--summary", summary, *options)
        assert outcome.status == 0, outcome.messages
        result = Vcf.read(self.folder / output)
        result.counts = json.loads(summary.read_text())["counts"]
        return result

    def refusal(self, target, *options, status=1, **files):
        """The one error of a run that must fail and leave nothing behind."""
        outcome = self.attempt(target, "--quiet", *options, **files)
        assert outcome.status == status, outcome.messages
        assert [path.name for path in self.folder.glob("*out.*")] == []
        assert status == 2 or outcome.messages.count("\n") == 1
        return outcome.messages


def shell(line, folder):
    script = f'set -o pipefail; PATH="{SCRIPTS}:$PATH"; {line}'
    return subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, text=True, timeout=600)
