"""Count the calls of a batch, by site and by sample."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from csdtools.data.arrays import Bool, Float64, Int64, offsets
from csdtools.data.haplotypes import MISSING
from csdtools.data.intervals import IntervalSet
from csdtools.data.pedigree import UNKNOWN_PARENT, Pedigree
from csdtools.data.sites import Genotypes, Sites


def share(part: ArrayLike, whole: ArrayLike) -> Float64:
    """Divide, and give NaN where the whole is zero."""
    divisor = np.where(whole, whole, np.nan)
    return np.asarray(part / divisor)


class CallCounts(NamedTuple):
    """Each array has a value for each site, or for each sample. A Mendel error is counted for the child."""

    called: Int64  # A half call, such as ./1, counts as missing.
    diploid: Int64
    heterozygous: Int64
    mendel_errors: Int64
    mendel_tests: Int64  # The child is called, and it or a parent has an ALT.

    @classmethod
    def zeros(cls, count: int) -> Self:
        return cls(*np.zeros((len(cls._fields), count), np.int64))

    def add(self, other: Self) -> None:
        for total, more in zip(self, other, strict=True):
            total += more


@dataclass(frozen=True)
class CountedSites:
    sites: Sites
    filters: list[bytes]
    failed: Bool  # The record fails FILTER, or lies in a paralog.
    in_paralog: Bool  # It passes FILTER, and fails for this reason alone.
    calls: CallCounts
    alleles: Int64  # This counts the copies of each allele of each site, end to end.

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(
            Sites.join([part.sites for part in parts]),
            [text for part in parts for text in part.filters],
            np.concatenate([np.empty(0, bool), *(part.failed for part in parts)]),
            np.concatenate([np.empty(0, bool), *(part.in_paralog for part in parts)]),
            CallCounts(*map(np.concatenate, zip(CallCounts.zeros(0), *(part.calls for part in parts), strict=True))),
            np.concatenate([np.empty(0, np.int64), *(part.alleles for part in parts)]),
        )

    def copies(self) -> Int64:
        """Count the called alleles of each site."""
        return np.diff(offsets(self.alleles)[offsets(self.sites.num_alleles)])

    def allele_frequencies(self) -> Float64:
        return share(self.alleles, np.repeat(self.copies(), self.sites.num_alleles))

    def ref_frequencies(self) -> Float64:
        return self.allele_frequencies()[offsets(self.sites.num_alleles)[:-1]]


def count_calls(batch: Genotypes, pedigree: Pedigree | None) -> tuple[CountedSites, CallCounts]:
    """Return the counts by site, and those by sample. Records that fail count for no sample."""
    failed = batch.failed()
    passed = np.flatnonzero(~failed) if failed.any() else slice(None)
    first = np.ascontiguousarray(batch.calls[:, ::2])
    second = np.ascontiguousarray(batch.calls[:, 1::2])
    called = (first >= 0) & (second != MISSING)
    diploid = called & (second >= 0)
    by_site = CallCounts.zeros(len(first))
    by_sample = CallCounts.zeros(first.shape[1])
    for kind, flags in enumerate([called, diploid, diploid & (first != second)]):
        by_site[kind][:] = flags.sum(axis=1, dtype=np.int32)
        by_sample[kind][:] = flags[passed].sum(axis=0, dtype=np.int32)
    if pedigree:
        errors = pedigree.errors(batch.calls)
        has_alt = (first > 0) | (second > 0)
        in_family = has_alt[:, pedigree.children]
        for parents in pedigree.fathers, pedigree.mothers:
            in_family |= has_alt[:, parents] & (parents != UNKNOWN_PARENT)
        tests = in_family & called[:, pedigree.children]
        by_site.mendel_errors[:] = errors.sum(axis=1)
        by_site.mendel_tests[:] = tests.sum(axis=1)
        by_sample.mendel_errors[pedigree.children] = errors[passed].sum(axis=0)
        by_sample.mendel_tests[pedigree.children] = tests[passed].sum(axis=0)
    in_paralog = failed & ~replace(batch, paralogs=IntervalSet()).failed()
    return CountedSites(batch.sites, batch.filters, failed, in_paralog, by_site, _count_alleles(batch)), by_sample


def _count_alleles(batch: Genotypes) -> Int64:
    num_alleles = batch.sites.num_alleles
    starts = offsets(num_alleles)
    counts = np.zeros(starts[-1], np.int64)
    for allele in range(num_alleles.max()):
        sites = np.flatnonzero(num_alleles > allele)
        counts[starts[sites] + allele] = np.sum(batch.calls[sites] == allele, axis=1, dtype=np.int32)
    return counts
