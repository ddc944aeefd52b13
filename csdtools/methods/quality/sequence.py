"""Judge whether a study is complete sequence, as maps, times and rates of migration need it to be."""

from dataclasses import replace

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Summary
from csdtools.data.quality import SequenceQuality
from csdtools.inference.sample_check import check_sample
from csdtools.inference.watterson import ThetaCounter
from csdtools.qc.linked import Coverage, LinkedStudy
from csdtools.qc.study import Study

_ENOUGH_SITES = 100_000
_CALLS_AT_ONCE = 2**24


def judge_sequence(study: Study, seed: int) -> SequenceQuality | None:
    """Return None if the study has no calls."""
    try:
        linked = LinkedStudy(replace(study, panel=None), Coverage(), Summary())
    except InputError:
        return None
    if not linked.is_sequence:
        return SequenceQuality(linked.data_kind)
    most_sites = int(np.clip(_CALLS_AT_ONCE // (2 * len(linked.samples)), 1, 8192))
    counter = ThetaCounter(linked, most_sites, seed)
    sites = 0
    loci = 0
    for run in linked.runs:
        previous = None
        for piece in linked.pieces(run, most_sites, linked.unphased):
            counter.add(run, piece)
            sites += len(piece.positions)
            loci += linked.layout(run).gaps(piece.positions, previous).loci
            previous = int(piece.positions[-1])
            if sites >= _ENOUGH_SITES:
                break
        if sites >= _ENOUGH_SITES:
            break
    theta, in_file, rare = counter.estimate(max(loci, 1))
    check = check_sample(linked, seed)
    comparisons = check.comparisons if check else []
    return SequenceQuality(linked.data_kind, theta, in_file, rare.faults.described(), rare.spectra, comparisons)
