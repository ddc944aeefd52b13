import numpy as np
import pytest

from csdtools.api import migration
from tests.cli.test_migration import NAMES, as_vcf, simulate, table

DEMES = [NAMES[0]] * 4 + [NAMES[1]] * 4


@pytest.fixture(scope="module")
def islands():
    haplotypes, positions = simulate(4, 2, 600_000)
    return haplotypes, positions.astype(int) + 1, as_vcf(haplotypes, positions)


def test_migration_gives_what_the_command_gives(runner, islands):
    haplotypes, positions, vcf = islands
    (bed := runner.folder / "mask.bed").write_text("1\t99999\t199999\n")
    options = "--sizes", "fit", "--haplotypes", 4, "--method", "lcl", "--mask", bed, "--data", "sequence"
    (row, _), summary = table(runner, vcf.unphased(), *options)
    genotypes = np.sort(haplotypes.reshape(len(positions), -1, 2))
    settings = {"sizes": "fit", "haplotypes": 4, "method": "lcl", "mask": [(100_000, 200_000)], "data": "sequence"}
    rates = migration(genotypes, positions, demes=DEMES, **settings)
    assert rates.demes == NAMES
    for column in "rate", "lower", "upper":
        assert getattr(rates, column) == pytest.approx(float(row[column]) * (1 - np.eye(2)), rel=5e-3)
    assert [rates.theta, rates.rho, *rates.sizes] == pytest.approx(list(summary["fitted"][-1].values()), rel=5e-3)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"demes": DEMES[:3]}, "a deme for each of 8"),
        ({"demes": {"nobody": "a"}}, "2 to 32 demes, not 0"),
        ({"sizes": {"south": 1}}, "sizes must map each"),
        ({"theta": 0}, "theta must lie"),
        ({"haplotypes": 1}, "haplotypes must be"),
        ({"method": "exact"}, "exact"),
        ({"data": "array"}, "need the bases"),
    ],
)
def test_refusals(islands, settings, words):
    with pytest.raises(ValueError, match=words):
        migration(*islands[:2], **{"demes": DEMES} | settings)
