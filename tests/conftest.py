import pytest
from hypothesis import settings

from tests.running import Runner
from tests.vcf_text import DATA, Vcf

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_make_parametrize_id(val, argname):
    """Compressed bytes hold the time, and all processes must give a test the same name."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture
def target():
    return Vcf.read(DATA / "target.vcf.gz")


@pytest.fixture
def reference():
    return Vcf.read(DATA / "reference.vcf.gz")


@pytest.fixture
def truth():
    return Vcf.read(DATA / "truth.vcf.gz")


@pytest.fixture(scope="session")
def panel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("panel")
    assert Runner(folder, None).run("panel", DATA / "reference.vcf.gz", "-o", folder / "panel.csdp").status == 0
    return folder / "panel.csdp"


@pytest.fixture(scope="session")
def clean(tmp_path_factory, panel):
    """The example, imputed. Do not change it."""
    return Runner(tmp_path_factory.mktemp("clean"), panel).impute(DATA / "target.vcf.gz")


@pytest.fixture
def runner(tmp_path, panel):
    return Runner(tmp_path, panel)
