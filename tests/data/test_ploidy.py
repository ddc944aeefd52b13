from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from csdtools.data.haplotypes import ABSENT, MISSING, ploidy_shown
from csdtools.data.ploidy import Ploidy, PloidyTrack


@given(st.integers(0, 2**32))
def test_batches_get_the_ploidy_that_the_whole_contig_would(seed):
    rng, positions, usual = np.random.default_rng(seed), np.arange(60) * 7, np.full(6, 2, np.uint8)
    calls = np.zeros((60, 6, 2), np.int16)
    calls[..., 1][np.outer(np.cumsum(rng.random(60) < 0.06) % 2, rng.random(6) < 0.6) > 0] = ABSENT
    calls[rng.random((60, 6)) < rng.random(6)] = MISSING, ABSENT
    calls, track = calls.reshape(60, -1), PloidyTrack(6)
    parts = [slice(*ends) for ends in pairwise([0, *np.unique(rng.integers(1, 60, 15)), 60])]
    for part in parts:
        track.add(positions[part], ploidy_shown(calls[part]))
    whole = Ploidy.infer(positions, calls, usual)
    batched = np.concatenate([track.along(positions[part], calls[part], usual) for part in parts])
    assert np.array_equal(batched, whole.patterns[whole.pattern_of_site])
