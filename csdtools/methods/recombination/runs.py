"""Read the haplotypes of each run of linked sites, leaving out those that only repeat others."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from csdtools.base.runtime import Summary
from csdtools.data.arrays import Float64, Int8, Int64
from csdtools.data.haplotypes import MISSING
from csdtools.data.intervals import IntervalSet
from csdtools.inference.miscalls import MiscallEvidence
from csdtools.inference.spectrum import Spectrum
from csdtools.methods.recombination.segments import Segment, gather_region
from csdtools.qc.duplicates import inbred_and_duplicates
from csdtools.qc.linked import LinkedRegion, LinkedStudy
from csdtools.qc.loci import LocusBlock

_SITES_FOR_SAMPLES = 30_000  # Samples are judged by this many sites, from the longest runs.
_RUNS_FOR_SAMPLES = 100
_PIECES_FOR_MISCALLS = 2
_CALLS_AT_ONCE = 2**22
_INBRED_POPULATION = 0.2  # From this mean inbreeding coefficient on, selfing would shorten the map noticeably.
_INBRED_SAMPLE = 0.35  # One generation of selfing gives 0.5.


@dataclass(frozen=True)
class RunSample:
    """The haplotypes of one run. For one rate, `blocks` keeps their positions and alleles with the singletons."""

    run: LinkedRegion
    segment: Segment
    spectrum: Spectrum
    miscalls: MiscallEvidence
    end_variants: int  # So many variants are at the run's ends, which were put there because they vary.
    blocks: list[tuple[Int64, Int8]]

    @property
    def place(self) -> str:
        return f"{self.run.contig}:{self.run.span.first}-{self.run.span.last}"


class RunReader:
    def __init__(self, study: LinkedStudy, summary: Summary) -> None:
        self._study = study
        alleles = self._first_sites()
        self._homozygous, self._duplicates = inbred_and_duplicates(alleles)
        coefficients, error = _inbreeding(alleles)
        mean = float(np.nanmean(coefficients)) if np.isfinite(error) else 0.0
        self.is_inbred = mean > max(_INBRED_POPULATION, 3 * error) or bool(self._homozygous.mean() > 0.5)
        self.inbreeding = mean if self.is_inbred or mean > 3 * error else 0.0  # This is the mean coefficient, F.
        self.halved = self._homozygous | (self.is_inbred & (coefficients > _INBRED_SAMPLE))
        self.distinct_samples = int(np.count_nonzero(~self._duplicates & (alleles[:, ::2] >= 0).any(axis=0)))
        summary.counts["inbred_samples_taken_as_haploid"] = int(np.sum(self.halved & ~self._duplicates))
        summary.counts["duplicate_samples_left_out"] = int(self._duplicates.sum())

    def read(self, run: LinkedRegion, keeps_blocks: bool) -> RunSample:
        """An inbred sample gives one haplotype, and a duplicate none. A homozygous line's heterozygotes are missing."""
        is_used = np.column_stack([~self._duplicates, ~self._duplicates & ~self.halved]).ravel()
        exists = np.zeros(np.count_nonzero(is_used), bool)
        spectrum = Spectrum()
        miscalls = [MiscallEvidence()]
        end_variants = 0
        kept = []

        def blocks() -> Iterator[tuple[Int64, Int8]]:
            nonlocal end_variants
            for piece in self._pieces(run):
                first = piece.target[:, ::2]
                second = piece.target[:, 1::2]
                first[(first != second) & (second >= 0) & self._homozygous] = MISSING
                alleles = piece.target[:, is_used]
                exists[:] = piece.exists[is_used]
                spectrum.add(alleles)
                at_ends = alleles[(piece.positions == run.span.first) | (piece.positions == run.span.last)]
                end_variants += int(np.sum((at_ends == 0).any(axis=1) & (at_ends == 1).any(axis=1)))
                if len(miscalls) <= _PIECES_FOR_MISCALLS:
                    miscalls.append(MiscallEvidence.of(piece.target[:, np.repeat(~self._duplicates, 2)]))
                if keeps_blocks:
                    kept.append((piece.positions, alleles))
                yield piece.positions, alleles

        unobserved = run.unobserved if self._study.is_sequence else IntervalSet()
        observed = (~unobserved).within(run.span.first, run.span.last + 1)
        segment = gather_region(run.span.first, run.reach + 1, observed, blocks()).of(exists)
        kept = [(positions, alleles[:, exists]) for positions, alleles in kept]
        return RunSample(run, segment, spectrum, MiscallEvidence.join(miscalls), end_variants, kept)

    def _pieces(self, run: LinkedRegion, counting: bool = True) -> Iterator[LocusBlock]:
        samples = len(self._study.samples)
        return self._study.pieces(run, max(_CALLS_AT_ONCE // (2 * samples), 1), np.zeros(samples, bool), counting)

    def _first_sites(self) -> Int8:
        longest = sorted(self._study.runs, key=lambda run: -len(run.variants))
        blocks = []
        sites = 0
        for piece in (piece for run in islice(longest, _RUNS_FOR_SAMPLES) for piece in self._pieces(run, False)):
            blocks.append(piece.target)
            sites += len(piece.target)
            if sites >= _SITES_FOR_SAMPLES or sites * piece.target.shape[1] >= 4 * _CALLS_AT_ONCE:
                break
        return np.concatenate(blocks)[:_SITES_FOR_SAMPLES]


def _inbreeding(alleles: Int8) -> tuple[Float64, float]:
    """Return each sample's inbreeding coefficient, which is NaN for a haploid, and the standard error of their mean."""
    ones, zeros = (np.count_nonzero(alleles == allele, axis=1) for allele in (1, 0))
    chances = 2 * ones * zeros / ((ones + zeros) * (ones + zeros - 1)).clip(1)
    first = alleles[:, ::2]
    second = alleles[:, 1::2]
    is_diploid = (first >= 0) & (second >= 0)
    expected = chances.astype(np.float32) @ is_diploid
    is_known = expected >= 1
    heterozygotes = np.count_nonzero(is_diploid & (first != second), axis=0)
    coefficients = np.where(is_known, 1 - heterozygotes / expected.clip(1), np.nan)
    if is_known.sum() < 2:
        return coefficients, np.inf
    # A few samples can be alike by chance, so their spread is taken to be no less than linked sites would give.
    spread = max(coefficients[is_known].std(ddof=1), 2 / np.sqrt(expected.max()))
    return coefficients, float(spread / np.sqrt(is_known.sum()))
