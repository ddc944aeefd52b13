import numpy as np
import pytest

from csdtools.api import Loci, Model, Panel, impute, likelihood, phase

LOCI, HAPLOTYPES = Loci([1, 5, 9], sequence=True), np.eye(3, 4, dtype=int)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Loci([1, 1], sequence=True), "no repeats"),
        (lambda: Loci([1.5, 2], sequence=True), "whole numbers"),
        (lambda: Loci([1, 2], sequence=True, mask=[1, 2]), "list of"),
        (lambda: Loci([1, 2], sequence=True, recombination=([0], [-1])), "none negative"),
        (lambda: Model("psmc"), "must be one of"),
        (lambda: Model(intervals=0), "from 1 to"),
        (lambda: Model(intervals=[0, 2, 1]), "must rise"),
        (lambda: Model("ls", intervals=[0, 1]), "takes no grid"),
        (lambda: Model(mutation=[[0, 2], [1, 0]]), "sum to one"),
        (lambda: Model(mutation=[[1, 0], [1, 0]]), "every allele"),
        (lambda: Panel(HAPLOTYPES.T, LOCI), r"with 3 sites, and not \[4, 3\]"),
        (lambda: Panel(HAPLOTYPES * 2, LOCI), "from 0 to 1"),
        (lambda: Panel(HAPLOTYPES, LOCI, counts=[0] * 4), "not all zero"),
        (lambda: Panel(HAPLOTYPES, LOCI).conditional(HAPLOTYPES, 0, 1), "theta must lie"),
        (lambda: Panel(HAPLOTYPES, LOCI).conditional(HAPLOTYPES, 1, np.nan), "theta must lie"),
        (lambda: Panel(HAPLOTYPES, LOCI).genotypes(HAPLOTYPES, 1, 1), "site, sample, 2"),
        (lambda: Panel(HAPLOTYPES, LOCI).joint(HAPLOTYPES, 1, 1), "one haplotype at a time"),
        (lambda: Panel(HAPLOTYPES, LOCI, Model("ps")).decode([0, 0, 0], 1, 1), "hidden states"),
        (lambda: Panel(HAPLOTYPES, LOCI).conditional([0, 0, 0], 1, 1, threads=0), "at least one thread"),
        (lambda: Panel(HAPLOTYPES, LOCI).decode(HAPLOTYPES, 1, 1), "one haplotype"),
        (lambda: likelihood(HAPLOTYPES[:, :1], LOCI, 1, 1, "lcl"), "two haplotypes"),
        (lambda: phase(HAPLOTYPES[:, None, :2], [1, 5, 9]), "give a reference"),
        (lambda: impute(HAPLOTYPES[:1], [2], HAPLOTYPES, [1, 5, 9]), "no site at 2"),
    ],
)
def test_a_bad_argument_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_what_a_masked_array_hides_is_missing():
    panel, hidden = Panel(HAPLOTYPES, LOCI), np.ma.array([0, 1, 0], np.uint8, mask=[0, 1, 0])
    assert panel.conditional(hidden, 0.1, 0.1) == panel.conditional([0, -1, 0], 0.1, 0.1)
