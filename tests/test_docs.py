import re
from pathlib import Path

import pytest

from csdtools.cli.main import COMMANDS
from man.make_pages import FOLDER, page
from tests.running import shell
from tests.vcf_text import DATA

ROOT = Path(__file__).parent.parent
DOCUMENTS = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("name", COMMANDS)
def test_man_pages_are_current(name):
    assert (FOLDER / f"csd-{name}.1").read_text() == page(name), "run make man"


def blocks(document, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", document.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("document", [each for each in DOCUMENTS if blocks(each, "sh")], ids=lambda each: each.name)
def test_the_commands_run(tmp_path, document):
    """Blocks marked console install things, or need a cluster."""
    if document.name == "tutorial.md" and not Path("/usr/share/doc/shapeit4/examples/test").exists():
        pytest.skip("needs Debian's shapeit4-example")
    (tmp_path / "data").symlink_to(ROOT / "data")
    done = shell("set -e\n" + "".join(blocks(document, "sh")), tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("document", DOCUMENTS, ids=lambda each: each.name)
def test_links_lead_somewhere(document):
    for name, anchor in re.findall(r"\]\(([^#)]*)#?([^)]*)\)", document.read_text()):
        target = document.parent / (name or document.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_task_of_the_slurm_array_runs(tmp_path, panel):
    (tmp_path / "impute.sh").write_text(*blocks(ROOT / "docs/clusters.md", "bash"))
    for name, path in ("study.bcf", DATA / "target.vcf.gz"), ("panel.csdp", panel), ("genetic.map", DATA / "chr1.map"):
        (tmp_path / name).symlink_to(path)
    task = "SLURM_ARRAY_TASK_ID=1 SLURM_CPUS_PER_TASK=2 bash impute.sh"
    assert shell(f"csd-chunk study.bcf -o chunks.tsv && {task} && test -s imputed.1.bcf", tmp_path).returncode == 0


def test_the_python_examples_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    examples = blocks(ROOT / "docs/python.md", "python")
    assert len(examples) > 5
    exec("\n".join(examples), {})
