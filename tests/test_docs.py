import re
from pathlib import Path

import pytest

from csdtools.cli.main import COMMANDS
from man.make_pages import FOLDER, page
from tests.running import shell

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("name", COMMANDS)
def test_man_pages_are_current(name):
    assert (FOLDER / f"csd-{name}.1").read_text() == page(name), "run make man"


@pytest.mark.parametrize(
    "document",
    [
        "README.md",
        "docs/imputation.md",
        "docs/likelihood.md",
        "docs/phasing.md",
        "docs/recombination.md",
        "docs/times.md",
    ],
)
def test_the_commands_on_the_example_run(tmp_path, document):
    (tmp_path / "data").symlink_to(ROOT / "data")
    commands = re.findall(r"^csd-.*data/.*$", (ROOT / document).read_text(), re.MULTILINE)
    assert commands
    done = shell(" && ".join(commands), tmp_path)
    assert done.returncode == 0, done.stderr


def test_the_python_examples_run():
    blocks = re.findall(r"^```python\n(.*?)^```$", (ROOT / "docs/python.md").read_text(), re.MULTILINE | re.DOTALL)
    assert len(blocks) > 5
    exec("\n".join(blocks), {})
