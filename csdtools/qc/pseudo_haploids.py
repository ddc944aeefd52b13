"""A pseudo-haploid sample has the allele of one read at each site, written as a homozygote. Give it that read back."""

from collections import Counter
from functools import partial

import numpy as np

from csdtools.data.arrays import Bool
from csdtools.data.spans import WHOLE_CONTIG
from csdtools.data.store import GenotypeStore
from csdtools.qc.call_patterns import FOREIGN, lacking_heterozygotes
from csdtools.qc.likelihoods import with_one_read
from csdtools.qc.overlap import MatchedPanel
from csdtools.qc.zygosity import DECISIVE, ZygosityTest


def pseudo_haploid_by_panel(store: GenotypeStore, panel: MatchedPanel) -> Bool:
    """If most samples that lack heterozygotes are pseudo-haploid, all are taken to be, since some may be inbred too.

    A line from another population breaks the panel's linkage too, so its breaks count for nothing.
    """
    is_drawn = lacking_heterozygotes(store)
    if is_drawn.any():
        places = [(contig, WHOLE_CONTIG) for contig in store.contigs]
        zygosity = ZygosityTest(store, panel, is_drawn).of_samples(places, np.flatnonzero(is_drawn))
        is_native = zygosity.differences < FOREIGN * zygosity.if_native
        votes = np.minimum(zygosity.log_odds, DECISIVE * is_native).clip(-DECISIVE)
        are_most = votes.sum() > 0 and np.sum(votes == DECISIVE) > np.sum(votes == -DECISIVE)
        is_drawn[is_drawn] = (votes == DECISIVE) | are_most
    return is_drawn


def count_as_one_read(store: GenotypeStore, is_drawn: Bool, counts: Counter[str]) -> None:
    if is_drawn.any():
        counts["pseudo_haploid_samples"] += int(is_drawn.sum())
        store.shallow |= is_drawn
        for contig in list(store.contigs):
            store.rewrite(contig, partial(with_one_read, is_drawn))
