"""Watterson's θ of a study, as it would be without a filter on frequency, miscalls, or the ends of scaffolds."""

from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Bool, Int8
from csdtools.inference.csd.fitting import watterson_sum
from csdtools.inference.rare_variants import CallFaults, RareVariants
from csdtools.inference.spectrum import Spectrum
from csdtools.qc.duplicates import inbred_and_duplicates

_EXAMINED = 400  # This many haplotypes are examined for copies, and the rest are taken to be like most of those.


class ThetaEstimate(NamedTuple):
    theta: float
    in_file: float  # This takes the calls as they stand.
    faults: CallFaults


class ThetaCounter:
    def __init__(self, example: Int8, is_sequence: bool) -> None:
        """The `example` is [site, haplotype]. It shows copies, which would hide singletons as a filter does."""
        inbred, duplicates = inbred_and_duplicates(example[:, :_EXAMINED])
        self._is_distinct = np.tile([True, inbred.mean() < 0.5], example.shape[1] // 2)
        self._is_distinct[:_EXAMINED] = np.column_stack([~duplicates, ~duplicates & ~inbred]).ravel()
        self._is_sequence = is_sequence
        self._spectrum = Spectrum()
        self._variation = 0.0
        self._at_ends = 0.0

    def add(self, alleles: Int8, is_end: Bool) -> None:
        """`is_end` marks the sites at which a region starts or stops."""
        self._variation += watterson_sum(alleles)
        if self._is_sequence:
            self._at_ends += watterson_sum(alleles[is_end])
            self._spectrum.add(alleles if self._is_distinct.all() else alleles[:, self._is_distinct])

    def estimate(self, loci: int, regions: int, seed: int) -> ThetaEstimate:
        # A region that ends at its last variant has one too many. That matters only if there are many regions.
        surplus = min(self._at_ends * (1 - 1 / regions), self._variation / 2)
        in_file = (self._variation - surplus) / loci
        rare = RareVariants.fit(self._spectrum, int(self._is_distinct.sum()), loci, np.random.default_rng(seed))
        theta = in_file * (1 + rare.lost_watterson * loci / self._variation) if in_file else 0
        return ThetaEstimate(theta, in_file, rare.faults)
