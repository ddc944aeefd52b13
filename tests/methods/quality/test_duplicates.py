import numpy as np
import pytest

from csdtools.data.haplotypes import ABSENT, MISSING
from csdtools.data.quality import NOBODY
from csdtools.data.sites import Genotypes, Sites
from csdtools.methods.quality.counting import count_calls
from csdtools.methods.quality.duplicates import Fingerprints


def draw(random, sites, samples):
    frequencies = random.uniform(0.05, 0.95, (sites, 1, 1))
    return (random.random((sites, samples, 2), np.float32) < frequencies).astype(np.int16)


def duplicates(calls):
    fingerprints = Fingerprints(calls.shape[1])
    for part in np.array_split(calls, 7):
        sites = Sites.unnamed(np.arange(len(part)) + 1, np.full(len(part), 2, np.int16))
        batch = Genotypes(sites, [b""] * len(part), part.reshape(len(part), -1), np.zeros(part.shape[:2], bool))
        fingerprints.add(batch, count_calls(batch, None)[0])
    originals, concordances = fingerprints.duplicates()
    return {sample: original for sample, original in enumerate(originals.tolist()) if original != NOBODY}, concordances


def test_noisy_copies_are_found_among_thousands_and_siblings_are_not():
    random = np.random.default_rng(1)
    calls = draw(random, 1000, 5000)
    calls[:, 4900:] = np.where(random.random((1000, 100, 1)) < 0.02, calls[:, 4900:], calls[:, :100])
    shared = random.random((1000, 100, 2)) < 0.5
    calls[:, 200:300] = np.where(shared, calls[:, 300:400], calls[:, 200:300])
    calls[random.random(calls.shape[:2], np.float32) < 0.1] = MISSING
    calls[:, 500:510] = MISSING
    pairs, concordances = duplicates(calls)
    assert pairs == {4900 + sample: sample for sample in range(100)}
    assert concordances[4900:].mean() == pytest.approx(0.99, abs=0.003)


def test_all_but_the_first_of_many_haploid_copies_are_marked():
    calls = draw(np.random.default_rng(2), 6000, 300)
    calls[:, 100:] = calls[:, 7:8]
    calls[..., 1] = ABSENT
    assert sorted(duplicates(calls)[0]) == list(range(100, 300))


def test_a_few_sites_cannot_tell():
    calls = draw(np.random.default_rng(3), 50, 20)
    calls[:, 1] = calls[:, 0]
    assert duplicates(calls)[0] == {}
