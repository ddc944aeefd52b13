import msprime
import numpy as np
import pytest

from csdtools._core.hmm import dosages
from csdtools.api import impute
from csdtools.methods.impute.calibration import make_up_shortfall, smooth_ratio

CELLS = dosages.CELLS


def test_without_data_dosages_are_left_alone():
    nothing = np.zeros((11, np.prod(CELLS)))
    np.testing.assert_allclose(smooth_ratio(nothing, nothing), 1)


def test_a_factor_that_falls_with_age_and_rarity_is_recovered():
    age = np.tile((np.arange(CELLS[1]) + 0.5) / CELLS[1], CELLS[0])
    true = 1 - 0.8 * age / np.arange(1, 12)[:, None]
    expected = np.full(true.shape, 40.0)
    carried = np.random.default_rng(1).poisson(expected * true)
    assert np.abs(smooth_ratio(carried, expected) - true).mean() < 0.03


def test_a_lift_and_then_a_scale_make_up_what_rounded_dosages_lack():
    hundredths = np.random.default_rng(1).exponential(2, 20_000)
    gaps = np.bincount(31 - ((hundredths + 0.5) % 1 * 32).astype(int), minlength=32)
    written = np.round(hundredths).sum()
    true = written * np.array([0.9, 1.1, 1.3, 9])
    lifts, scales = make_up_shortfall(true, np.full(4, written), np.tile(gaps, (4, 1)))
    sums = np.round(scales[:, None] * hundredths + lifts[:, None]).sum(axis=1)
    np.testing.assert_allclose(sums[:3], true[:3].clip(written), rtol=0.02)
    assert scales[[0, 1, 3]].tolist() == [1, 1, 1.25]
    assert lifts[[0, 2, 3]].tolist() == [0, 0.375, 1]


def test_rare_dosages_sum_to_the_truth():
    """As in a real panel, some rare alleles are on the wrong haplotype, so that no likely donor shows them."""
    rng = np.random.default_rng(1)
    trees = msprime.sim_ancestry(
        600, population_size=20_000, sequence_length=1e6, recombination_rate=1e-8, random_seed=1
    )
    trees = msprime.sim_mutations(trees, rate=3e-8, model=msprime.BinaryMutationModel(), random_seed=1)
    alleles = trees.genotype_matrix().astype(np.int8)
    positions = trees.sites_position.astype(int) + 1
    pairs = alleles.reshape(len(alleles), -1, 2)
    is_turned = (rng.random(pairs.shape[:2]) < 0.2) & (alleles.sum(axis=1) < 8)[:, None]
    pairs[is_turned] = pairs[is_turned][:, ::-1]
    counts = alleles[:, :800].sum(axis=1)
    typed = np.flatnonzero((counts > 40) & (counts < 760))[::30]
    dosages = impute(alleles[typed, 800:], positions[typed], alleles[:, :800], positions)
    is_rare = (counts > 0) & (counts < 4)
    assert dosages[is_rare].sum() / alleles[is_rare, 800:].sum() == pytest.approx(1, abs=0.1)
