import numpy as np
import pytest

from csdtools.methods.impute import spool


@pytest.mark.parametrize("room", [0, 30_000, 10**6], ids=["on disk", "in both", "in memory"])
def test_any_rows_come_back_as_they_went_in(monkeypatch, room):
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", room)
    rng = np.random.default_rng(1)
    table = rng.integers(1, 101, (1500, 30), np.uint32) * (rng.random((1500, 30)) < np.linspace(0, 1, 30))
    table[1200:] = 0
    store = spool.Spool()
    batches = []
    for haplotypes in np.split(rng.permutation(30), [1, 12]):
        lists = [(np.arange(1500, dtype=np.uint32) << 8 | column)[column > 0] for column in table.T[haplotypes]]
        batches.append(store.add(haplotypes.tolist(), lists))
    for first, end in (0, 1500), (255, 257), (256, 512), (700, 700), (1100, 1500), (1400, 1500):
        fetched = np.zeros((end - first, 30), np.uint8)
        for batch in batches:
            batch.scatter(first, np.arange(end - first)[::-1].copy(), fetched)
        np.testing.assert_array_equal(fetched[::-1], table[first:end])
