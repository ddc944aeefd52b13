"""Haplotypes with multiplicities (thesis, 1.1)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools.data.arrays import Float64, Int8
from csdtools.data.haplotypes import MISSING


@dataclass(frozen=True)
class Configuration:
    alleles: Int8  # This is [haplotype, locus], with MISSING where an allele is unspecified.
    counts: Float64

    def distinct(self) -> Self:
        alleles, owners = np.unique(self.alleles, axis=0, return_inverse=True)
        return type(self)(alleles, np.bincount(owners, self.counts, len(alleles)).astype(np.float64))

    def listed(self) -> Int8:
        """List each haplotype as often as it occurs."""
        return np.repeat(self.alleles, self.counts.astype(np.int64), axis=0)

    def allele_probabilities(self, stationary: Float64) -> Float64:
        """Give [haplotype, locus, allele]. An unspecified allele is drawn from those at its locus, if there are any."""
        known = (self.alleles[..., None] == np.arange(len(stationary))).astype(np.float64)
        counts = np.tensordot(self.counts, known, 1)
        counts = np.where(counts.any(axis=1, keepdims=True), counts, stationary)
        drawn = counts / counts.sum(axis=1, keepdims=True)
        return np.asarray(np.where(self.alleles[..., None] == MISSING, drawn, known))
