"""Watterson's θ of a study, as it would be without a filter on frequency, miscalls, or the ends of scaffolds."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Int8
from csdtools.inference.csd.fitting import watterson_sum
from csdtools.inference.rare_variants import RareVariants, miscall_rate
from csdtools.inference.spectrum import Spectrum
from csdtools.qc.duplicates import inbred_and_duplicates
from csdtools.qc.linked import LinkedRegion, LinkedStudy
from csdtools.qc.loci import LocusBlock

_EXAMINED = 400  # This many haplotypes are examined for copies, and the rest are taken to be like most of those.
_EXAMINED_SITES = 4000


class ThetaEstimate(NamedTuple):
    theta: float
    in_file: float  # This takes the calls as they stand.
    rare: RareVariants


class ThetaCounter:
    """Counts the variants of the panel if the study has one, or else of the target."""

    def __init__(self, study: LinkedStudy, most_sites: int, seed: int) -> None:
        self._study = study
        self._most_sites = min(most_sites, _EXAMINED_SITES)
        self._random = np.random.default_rng(seed)
        self._spectrum = Spectrum()
        self._variation = 0.0
        self._at_ends = 0.0
        self._is_distinct = np.zeros(0, bool)
        longest_first = sorted(study.runs, key=lambda run: -len(run.variants))
        self._miscalls = miscall_rate(self._read(longest_first), self._random) if study.is_sequence else 0
        if study.is_sequence and (example := next(self._read(longest_first), None)) is not None:
            # Copies of a haplotype would hide singletons, just as a filter does.
            inbred, duplicates = inbred_and_duplicates(example[:, :_EXAMINED])
            self._is_distinct = np.tile([True, inbred.mean() < 0.5], example.shape[1] // 2)
            self._is_distinct[:_EXAMINED] = np.column_stack([~duplicates, ~duplicates & ~inbred]).ravel()

    def add(self, run: LinkedRegion, piece: LocusBlock) -> None:
        alleles = population_of(piece)
        self._variation += watterson_sum(alleles)
        if self._study.is_sequence:
            self._at_ends += watterson_sum(alleles[np.isin(piece.positions, run.span)])
            self._spectrum.add(alleles if self._is_distinct.all() else alleles[:, self._is_distinct])

    def estimate(self, loci: int) -> ThetaEstimate:
        # A region that ends at a variant has one too many. That matters only if there are many regions.
        surplus = min(self._at_ends * (1 - 1 / len(self._study.runs)), self._variation / 2)
        in_file = (self._variation - surplus) / loci
        rare = RareVariants.fit(self._spectrum, int(self._is_distinct.sum()), loci, self._miscalls, self._random)
        theta = in_file * (1 + rare.lost_watterson * loci / self._variation) if in_file else 0
        return ThetaEstimate(theta, in_file, rare)

    def _read(self, runs: list[LinkedRegion]) -> Iterator[Int8]:
        for run in runs:
            yield from map(population_of, self._study.pieces(run, self._most_sites, self._study.unphased, False))


def population_of(piece: LocusBlock) -> Int8:
    return piece.panel if piece.panel.shape[1] else piece.target
