import numpy as np
import pytest

from csdtools.api.local_ancestry import ancestry
from csdtools.api.variants import Variants
from csdtools.data.ancestry import in_mended_order
from tests.mixtures import mixture, populations, reference


def infer(target, panel=None, demes=None, **settings):
    positions, _ = populations()
    if panel is None:
        panel, demes = reference()
    names = [f"R{sample}" for sample in range(len(demes))]
    settings |= {"reference": Variants(panel, positions, samples=names), "centimorgans": 2e-6 * positions}
    return ancestry(target, positions, demes=demes, **settings)


def wrong(result, sources):
    return np.mean(result.probabilities.argmax(axis=2) != sources)


@pytest.fixture(scope="module")
def clean():
    return infer(mixture()[0])


def test_sources_proportions_and_age_are_found(clean):
    target, sources = mixture()
    assert clean.demes == ["A", "B"]
    assert not clean.mixed_references
    assert wrong(clean, sources) < 0.02
    np.testing.assert_allclose(clean.probabilities.sum(axis=2), 1, atol=0.002)
    assert np.abs(clean.proportions[:, 1] - sources.reshape(-1, 12, 2).mean(axis=(0, 2))).mean() < 0.025
    assert 22 < clean.generations < 42
    assert np.array_equal(clean.variants.haplotypes, target)


def test_the_sizes_of_the_panels_do_not_decide():
    target, sources = mixture((0.85, 0.15))
    result = infer(target, *reference((3, 15)))
    assert result.probabilities[..., 1].mean() == pytest.approx(sources.mean(), abs=0.02)
    assert sources[result.probabilities[..., 1] > 0.9].mean() > 0.95


def test_windows_threads_and_groups_of_samples_change_little(clean, monkeypatch):
    monkeypatch.setattr("csdtools.methods.ancestry.estimator._MOST_IN_GROUP", 5)
    monkeypatch.setattr("csdtools.methods.ancestry.estimator._SAMPLES_IN_BATCH", 10)
    assert np.array_equal(infer(mixture()[0], threads=2).probabilities, clean.probabilities)
    monkeypatch.setattr("csdtools.methods.ancestry.markers._WINDOW_MARKERS", (200, 200))
    assert np.abs(infer(mixture()[0]).probabilities - clean.probabilities).mean() < 0.01


def test_chosen_donors_do_as_well_as_all(clean, monkeypatch):
    monkeypatch.setattr("csdtools.methods.ancestry.copying._ALL_DONORS", 0)
    monkeypatch.setattr("csdtools.methods.ancestry.copying._SLOTS", 16)
    assert np.abs(infer(mixture()[0]).probabilities - clean.probabilities).mean() < 0.01


def test_errors_of_phase_do_not_cut_tracts():
    target, sources = mixture()
    is_switched = np.cumsum(np.random.default_rng(1).random((len(target), 12)) < 4 / len(target), axis=0) % 2 == 1
    switched = in_mended_order(target, is_switched)

    def changes(called):
        return np.count_nonzero(np.diff(called, axis=0))

    kept = infer(switched, keep_phase=True)
    assert np.array_equal(kept.variants.haplotypes, switched)
    assert wrong(kept, in_mended_order(sources, is_switched)) < 0.04
    mended = infer(switched)
    assert changes(kept.probabilities.argmax(axis=2)) > 1.5 * changes(sources)
    assert changes(mended.probabilities.argmax(axis=2)) <= changes(sources)
    is_turned = (mended.probabilities != kept.probabilities)[:, ::2].any(axis=2)
    assert np.array_equal(mended.variants.genotypes[is_turned], kept.variants.genotypes[is_turned][:, ::-1])
    assert 20 < mended.generations < 45


def test_short_tracts_do_not_pass_for_errors_of_phase():
    target, _ = mixture(generations=150)
    result = infer(target)
    assert np.array_equal(result.variants.haplotypes, target)
    assert 100 < result.generations < 200


def test_a_source_with_no_panel_is_found():
    target, sources = mixture((0.35, 0.35, 0.3), generations=15)
    result = infer(target)
    assert result.demes == ["A", "B", "unknown"]
    assert wrong(result, sources) < 0.05


def test_mixed_and_mislabelled_references_are_set_aside():
    target, sources = mixture()
    panel, demes = reference()
    panel[:, 1] = populations()[1][:, 1, -1]
    demes[-1] = "A"
    result = infer(target[:, :20], panel, demes)
    assert [(sample, deme) for sample, deme, _ in result.mixed_references] == [("R0", "A"), ("R29", "A")]
    np.testing.assert_allclose([mixed.proportions[0] for mixed in result.mixed_references], [0.5, 0], atol=0.05)
    assert wrong(result, sources[:, :20]) < 0.02


def test_duplicates_in_the_panel_are_left_out(clean):
    panel, demes = reference()
    miscalled = panel ^ (np.random.default_rng(1).random(panel.shape) < 0.001)
    result = infer(mixture()[0], np.hstack([panel, miscalled]), demes * 2)
    assert result.demes == ["A", "B"]
    assert np.abs(result.probabilities - clean.probabilities).mean() < 0.01


def test_demes_that_do_not_differ_give_no_sure_calls():
    _, alleles = populations()
    result = infer(alleles[:, 0, 40:], alleles[:, 0, :40], ["A", "B"] * 10)
    assert result.demes == ["A", "B"]
    assert np.mean(result.probabilities.max(axis=2) > 0.95) < 0.05


def test_one_target_and_a_deme_of_one_sample_will_do():
    target, sources = mixture()
    assert wrong(infer(target[:, :2], *reference((1, 8))), sources[:, :2]) < 0.15


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"reference": np.zeros((2, 4))}, "must be Variants"), ({"step": 100}, "do not go with a reference")],
)
def test_arguments_that_do_not_fit_are_refused(settings, words):
    settings = {"reference": Variants(np.eye(2, 4, dtype=int), [1, 2])} | settings
    with pytest.raises(ValueError, match=words):
        ancestry(np.eye(2, dtype=int), [1, 2], demes=["A", "B"], **settings)
