"""Choose the samples and regions that a history is fitted to, and read them a stretch at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Bool, Float64, Int8, Int64
from csdtools.data.contigs import bare_name
from csdtools.inference.pairwise.scaffolds import JoinedRegions, observed_bases
from csdtools.inference.pairwise.study import kinds_of_ploidy
from csdtools.inference.rare_variants import miscall_rate
from csdtools.qc.linked import LinkedRegion, LinkedStudy

_MOST_SAMPLES = 1000  # In a larger sample, repeated mutations and multiple mergers distort the rarest variants.
_CALLS_AT_ONCE = 2**22
_SURVEYED_CALLS = 2**25
_SURVEYED_SITES = 100_000
_NOT_AUTOSOMES = "X", "Y", "W", "Z", "XY", "MT"  # These have histories of their own.
_LEAST_DIFFERENCES = 200
_POORLY_CALLED = 0.6  # A sample is left out if it has under this share of the usual calls.
# Samples are close relatives if they differ by under this share of their heterozygotes, and copies under the second.
_RELATED = 0.65
_COPIED = 0.1
_CHANCE_KINSHIP = 70  # Chance lowers that share by up to this over the root of a pair's differences.
_BLOCKS = 16
_MOST_BLOCKS = 9
_INBRED = 0.02  # An inbreeding coefficient above this, and beyond chance, would pass for a lack of singletons.
_LINES = 0.85


class SiteRows(NamedTuple):
    places: Int64
    alleles: Int8  # [site, haplotype], with two columns for each sample.


def diversities(alleles: Int8) -> Float64:
    """Return the chance that two called haplotypes differ at each site."""
    ones, zeros = (np.count_nonzero(alleles == allele, axis=1) for allele in (1, 0))
    return np.asarray(2 * ones * zeros / ((ones + zeros) * (ones + zeros - 1)).clip(1))


def dosages(alleles: Int8) -> Int8:
    """Return [site, sample], which is negative where there is no call. A haploid counts as a homozygote."""
    first = alleles[:, ::2]
    second = alleles[:, 1::2]
    return np.asarray(np.where(first < 0, first, first + np.where(second < 0, first, second)))


class PopulationSample:
    """Unrelated samples of one population, along the regions that have the usual ploidy."""

    def __init__(self, linked: LinkedStudy, members: Int64, name: str, runtime: Runtime, counting: bool) -> None:
        """`members` are the numbers of the samples to choose from. Messages refer to them by `name`.

        A second reading of the study should not be `counting` its repairs.
        """
        self.name = name
        self._linked = linked
        self._counts = runtime.summary.counts
        random = np.random.default_rng(runtime.seed)
        self._members = random.permutation(members)[:_MOST_SAMPLES]
        self._counts["samples_beyond_those_needed"] += len(members) - len(self._members)
        runs, exists, alleles, step = self._survey(counting)
        self.bases = sum(len(observed_bases(run)) for run in runs)
        self._require_differences(step * diversities(alleles).sum())
        is_diploid = exists[1::2]
        is_used = self._well_called(alleles, is_diploid)
        is_used[is_used] = self._unrelated(alleles[:, is_used.repeat(2)], step)
        self._members = self._members[is_used]
        alleles = alleles[:, is_used.repeat(2)]
        chances = diversities(alleles)
        self._require_differences(step * chances.sum())
        self.samples = len(self._members)
        self.is_diploid = bool(is_diploid[is_used].all())
        self.diversity = float(step * chances.sum() / self.bases)  # It is the unit of θ, and need not be exact.
        self.inbreeding, self.inbreeding_error = _inbreeding(alleles, chances) if self.is_diploid else (1.0, 0.0)
        self.pairs_across_samples = self.inbreeding > _LINES
        self.is_inbred = self.inbreeding > _INBRED + 3 * self.inbreeding_error
        called = np.count_nonzero(self.for_spectrum(alleles[chances > 0]) >= 0, axis=1)
        self.haplotypes = max(int(np.quantile(called, 0.1)), 2)  # Nearly every site has this many calls.
        self.joined = JoinedRegions(runs, self.diversity)
        self.observed = self.joined.observed()
        self.knots = self.joined.knots(map(linked.layout, runs))
        self.miscalls = miscall_rate((rows.alleles for rows in self._rows()), random)

    def for_spectrum(self, alleles: Int8) -> Int8:
        """An inbred sample gives one allele, from each side in turn, since an unphased call has REF first."""
        if not self.is_inbred:
            return alleles
        first = alleles[:, ::2]
        second = alleles[:, 1::2]
        takes_second = np.random.default_rng(len(alleles)).integers(2, size=first.shape, dtype=bool) & (second >= 0)
        return np.where(takes_second, second, first)

    def stretches(self, length: int) -> Iterator[tuple[int, int, Iterator[SiteRows]]]:
        """Yield the start and end of each stretch of places with its sites, which must be read before the next."""
        source = self._rows()
        pending = next(source, None)

        def before(end: int) -> Iterator[SiteRows]:
            nonlocal pending
            while pending:
                places, alleles = pending
                cut = int(np.searchsorted(places, end))
                yield SiteRows(places[:cut], alleles[:cut])
                if cut < len(places):
                    pending = SiteRows(places[cut:], alleles[cut:])
                    return
                pending = next(source, None)

        for start in range(self.joined.start, self.joined.end, length):
            yield start, min(start + length, self.joined.end), before(start + length)

    def _rows(self) -> Iterator[SiteRows]:
        for run, offset in zip(self.joined.runs, self.joined.offsets, strict=True):
            for positions, alleles, _ in self._read(run, counting=False):
                yield SiteRows(positions + offset, alleles)

    def _read(self, run: LinkedRegion, counting: bool) -> Iterator[tuple[Int64, Int8, Bool]]:
        """Read a region but for its ends, as `observed_bases` explains."""
        unphased = self._linked.unphased
        columns = (2 * self._members[:, None] + [0, 1]).ravel()
        for block in self._linked.pieces(run, max(_CALLS_AT_ONCE // (2 * len(unphased)), 1), unphased, counting):
            inner = slice(*np.searchsorted(block.positions, [run.span.first + 1, run.span.last]))
            yield block.positions[inner], block.target[inner].take(columns, axis=1), block.exists[columns]

    def _survey(self, counting: bool) -> tuple[list[LinkedRegion], Bool, Int8, int]:
        """Return the regions to use, the haplotypes that they have, and the alleles at every so many of their sites."""
        runs = [run for run in self._linked.runs if bare_name(run.contig) not in _NOT_AUTOSOMES] or self._linked.runs
        haplotypes = 2 * len(self._members)
        step = sum(len(run.variants) for run in runs) // min(_SURVEYED_SITES, _SURVEYED_CALLS // haplotypes) + 1
        existing = np.zeros((len(runs), haplotypes), bool)
        surveyed: list[list[Int8]] = [[] for _ in runs]
        seen = 0
        for number, run in enumerate(runs):
            for _, alleles, existing[number] in self._read(run, counting):
                varying = alleles[(alleles == 0).any(axis=1) & (alleles == 1).any(axis=1)]
                surveyed[number].append(varying[-seen % step :: step].copy())
                seen += len(varying)
        kinds = np.array(kinds_of_ploidy(list(existing)))
        is_usual = kinds == np.bincount(kinds, [sum(map(len, parts)) for parts in surveyed]).argmax()
        chosen = np.flatnonzero(is_usual).tolist()
        self._counts["regions_of_sex_chromosomes_or_other_ploidy_left_out"] += len(self._linked.runs) - len(chosen)
        parts = [part for number in chosen for part in surveyed[number]]
        alleles = np.vstack([np.empty((0, haplotypes), np.int8), *parts])
        return [runs[number] for number in chosen], existing[is_usual].any(axis=0), alleles, step

    def _require_differences(self, differences: float) -> None:
        if differences < _LEAST_DIFFERENCES:
            raise InputError(
                f"two haplotypes of {self.name} differ at about {differences:.0f} sites that are not masked, and a "
                f"history needs {_LEAST_DIFFERENCES}; give a longer region or more samples, or check the mask"
            )

    def _well_called(self, alleles: Int8, is_diploid: Bool) -> Bool:
        """Where a few haploids stand among diploids, they are left out too."""
        calls = np.count_nonzero(alleles[:, ::2] >= 0, axis=0)
        is_used = calls > _POORLY_CALLED * np.median(calls[calls > 0])
        self._counts["samples_with_few_calls_left_out"] += int(np.sum(~is_used))
        if 2 * np.sum(is_used & is_diploid) > is_used.sum():
            self._counts["haploid_samples_left_out"] += int(np.sum(is_used & ~is_diploid))
            is_used &= is_diploid
        return np.asarray(is_used)

    def _unrelated(self, alleles: Int8, step: int) -> Bool:
        """Keep one of each set of copies, or of parents, children and siblings. They are alike in most blocks."""
        share = min(_RELATED, 1 - _CHANCE_KINSHIP / np.sqrt(step * diversities(alleles).sum()))
        close_blocks = np.sum([_are_close(block, share) for block in np.array_split(alleles, _BLOCKS)], axis=0)
        is_used = np.ones(alleles.shape[1] // 2, bool)
        for sample in range(1, len(is_used)):
            is_used[sample] = not np.any((close_blocks[sample, :sample] > _MOST_BLOCKS) & is_used[:sample])
        self._counts["copies_and_close_relatives_left_out"] += int(np.sum(~is_used))
        return is_used


def _are_close(alleles: Int8, share: float) -> Bool:
    """Say which pairs of samples are copies, or differ by under this share of their heterozygotes, as in KING."""
    genotypes = dosages(alleles)
    called = (genotypes >= 0).astype(np.float32)
    values = genotypes * called
    squares = (values**2).T @ called
    distances = squares + squares.T - 2 * values.T @ values
    heterozygotes = (genotypes == 1).astype(np.float32).T @ called
    usual = (called.T * diversities(alleles).astype(np.float32)) @ called
    return np.asarray(distances < 2 * np.maximum(_COPIED * usual, share * np.minimum(heterozygotes, heterozygotes.T)))


def _inbreeding(alleles: Int8, chances: Float64) -> tuple[float, float]:
    """Return the inbreeding coefficient and its standard error."""
    first = alleles[:, ::2]
    second = alleles[:, 1::2]
    is_called = (first | second) >= 0
    by_site = np.array([np.count_nonzero(is_called & (first != second), axis=1), chances * is_called.sum(axis=1)])
    seen, expected = np.transpose([block.sum(axis=1) for block in np.array_split(by_site, _BLOCKS, axis=1)])
    ratio = seen.sum() / expected.sum()
    return float(1 - ratio), float(np.linalg.norm(seen - ratio * expected) / expected.sum())
