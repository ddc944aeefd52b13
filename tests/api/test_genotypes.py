import numpy as np
import pytest

from csdtools.api import impute, phase
from tests.vcf_text import DATA, switch_rate


def positions(vcf):
    return [row.pos for row in vcf.rows]


def donors(reference):
    return reference.haplotypes().reshape(len(reference.rows), -1)


@pytest.mark.parametrize("phased", [True, False])
def test_imputation_is_that_of_the_command(runner, target, reference, phased):
    result = runner.impute(target if phased else target.unphased(), genetic_map=None)
    given = donors(target) if phased else np.sort(target.haplotypes())
    found = impute(given, positions(target), donors(reference), positions(reference), threads=2)
    assert found.shape == (len(reference.rows), *given.shape[1:])
    np.testing.assert_allclose(
        found.reshape(len(found), -1, 2).sum(axis=2), [r.dosages for r in result.rows], atol=1e-6
    )


def test_phasing_is_that_of_the_command(runner, truth):
    expected = runner.phase(truth.unphased()).haplotypes()
    np.testing.assert_array_equal(phase(np.sort(truth.haplotypes()), positions(truth)), expected)


def test_phasing_with_a_reference_a_map_and_missing_calls(truth, reference):
    haplotypes, table = truth.haplotypes(), np.loadtxt(DATA / "chr1.map", usecols=(3, 2))
    genotypes = np.sort(haplotypes)
    genotypes[::50, 0] = -1
    given = {"reference": donors(reference)[:, 1:], "centimorgans": np.interp(positions(truth), *table.T)}
    found = phase(genotypes, positions(truth), **given)
    assert switch_rate(found[:, 1:], haplotypes[:, 1:]) < 0.02
    assert np.mean(found[::50, 0].sum(axis=1) == haplotypes[::50, 0].sum(axis=1)) > 0.95


def test_an_odd_haplotype_and_a_third_allele(target, reference, truth):
    panel, untyped = donors(reference), ~np.isin(positions(reference), positions(target))
    panel[untyped, ::2] *= 2
    found = impute(donors(target)[:, :3], positions(target), panel, positions(reference))
    assert np.corrcoef(found[untyped].ravel(), donors(truth)[untyped, :3].ravel())[0, 1] > 0.95
