"""Reduce a sample to what a history is fitted to, in chunks of the genome, whose spread shows what chance can do."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from csdtools.base.runtime import Advance
from csdtools.data.arrays import Float32, Float64, Int8, Int64, UInt8
from csdtools.inference.sizes.sample import PopulationSample, SiteRows, diversities, dosages

FULL_EXPOSURE = 15
UNLINKED = 2.0**12
_CELL_DIFFERENCES = 0.1  # A pair has this many differences in a cell of the HMM, on average.
_CHUNK_CELLS = 64, 256
_WANTED_CHUNKS = 128
_STRETCH_CELLS = 80_000, 500_000  # Linkage is measured within stretches, which have about this many bases:
_STRETCH_BASES = 10_000_000
_MOST_CELLS = 60_000_000  # More pairs would add less than the model's own error.
_MOST_PAIRS = 32
_CELLS_FOR_CALLS = 16  # The share of a pair's calls that are missing is measured over this many cells.
_MAP_DISTANCES = np.append(2.0 ** np.arange(-6, 8), UNLINKED)  # A cell's length on the map is rounded to one of these.
_BIN_RATIO = 1.35
_LINKED_SAMPLES = 64
_FEWEST_FOR_LINKAGE = 4
_WINDOW_CELLS = 80  # Linkage over shorter distances depends on hotspots and gene conversion.
_MOST_WINDOWS = 2000
_LAGS = 2, 3
_HALF_WEIGHT = 0.25  # Where crossovers are rare, sites repeat each other. They count by half at this share of the rate.
JOIN = 1e6  # A higher rate than this is the join of two regions.


class PairCells(NamedTuple):
    """Pairs along one stretch, as the kernel of the HMM takes them."""

    symbols: UInt8  # [pair, cell]
    move_of: UInt8


class Tallies(NamedTuple):
    cell: int  # A cell has this many bases,
    chunk: int  # and a chunk this many cells.
    bases: Float64  # Each chunk has this many that were observed, and would count for the spectrum if they varied.
    weights: Float64  # The bases and the spectrum of each chunk are multiplied by this.
    bins: Int64  # Each bin of the spectrum starts at one of these minor counts.
    spectra: Float64  # [chunk, bin]
    linkage: Float64  # [chunk, 3, distance] sums D², the product of the diversities, and that over the distance.
    pairs: list[PairCells]
    distances: Float64  # These are the lengths, in cells at the map's mean rate, that `move_of` refers to.
    whole_spectrum: Float64  # [minor count - 1]

    @classmethod
    def of(cls, sample: PopulationSample, knots: Float64 | None, seed: int, advance: Advance) -> Self:
        """`knots` are any map, as in `JoinedRegions`. `advance` is told of the places that have been read."""
        counter = _StretchCounter(sample, knots, np.random.default_rng(seed))
        parts = []
        for start, end, rows in sample.stretches(counter.stretch):
            parts.append(counter.count(start, end, rows))
            advance(end - start)
        bases, spectra, linkage, pairs = zip(*parts, strict=True)
        weights = counter.weights
        return cls(
            counter.cell,
            counter.chunk,
            weights * np.concatenate(bases) * counter.counted / counter.varying,
            weights,
            counter.bins,
            weights[:, None] * np.concatenate(spectra),
            np.concatenate(linkage),
            list(pairs),
            counter.distances,
            counter.spectrum[1:],
        )


class _StretchCounter:
    def __init__(self, sample: PopulationSample, knots: Float64 | None, random: np.random.Generator) -> None:
        self._sample = sample
        self._random = random
        self.cell = max(round(_CELL_DIFFERENCES / sample.diversity), 1)
        cells = (sample.joined.end - sample.joined.start) / self.cell
        self.chunk = int(np.clip(sample.bases / self.cell / _WANTED_CHUNKS, *_CHUNK_CELLS))
        stretches = max(round(cells / np.clip(_STRETCH_BASES / self.cell, *_STRETCH_CELLS)), 1)
        self.stretch = int(np.ceil(cells / stretches / self.chunk)) * self.chunk * self.cell
        self.distances = np.array([1, UNLINKED]) if knots is None else _MAP_DISTANCES
        self._knots = sample.knots if knots is None else knots
        self.weights = _weights(self._knots, np.arange(sample.joined.start, sample.joined.end, self.chunk * self.cell))
        starts = np.unique(np.round(_BIN_RATIO ** np.arange(30)).astype(np.int64))
        self.bins = starts[starts <= sample.haplotypes // 2]
        self.spectrum = np.zeros(sample.haplotypes // 2 + 1)
        self.varying = 0.0  # These sum the diversity of all the sites,
        self.counted = 0.0  # and of those that have enough calls for the spectrum.
        self._num_pairs = int(np.clip(_MOST_CELLS // cells, 1, _MOST_PAIRS))
        window = max(_WINDOW_CELLS * self.cell, self.stretch / _MOST_WINDOWS)
        self._windows = window * 2.0 ** np.arange(int(np.log2(max(self.stretch / window / 4, 1))))

    def count(self, start: int, end: int, rows: Iterator[SiteRows]) -> tuple[Int64, Float64, Float64, PairCells]:
        """Each stretch takes its pairs and its linkage from samples that are chosen afresh."""
        sample = self._sample
        chunk_bases = self.chunk * self.cell
        bases = np.diff(sample.observed.count_before(np.append(np.arange(start, end, chunk_bases), end)))
        spectra = np.zeros((len(bases), len(self.bins)))
        chosen = self._random.permutation(sample.samples)[:_LINKED_SAMPLES]
        kept = [(np.empty(0, np.int64), np.empty((0, len(chosen)), np.int8), np.empty(0))]
        for places, alleles in rows:
            chances = diversities(alleles)
            varying = np.flatnonzero(chances)
            minor = self._minor_counts(sample.for_spectrum(alleles[varying]), chances[varying])
            numbers = (places[varying] - start) // chunk_bases
            bins = np.searchsorted(self.bins, minor, "right") - 1
            np.add.at(spectra, (numbers[minor > 0], bins[minor > 0]), 1)
            columns = (2 * chosen[:, None] + [0, 1]).ravel()
            genotypes = dosages(alleles[varying].take(columns, axis=1))
            kept.append((places[varying], genotypes, chances[varying]))
        places, genotypes, chances = map(np.concatenate, zip(*kept, strict=True))
        linkage = np.zeros((len(bases), 3, len(self._windows)))
        if len(chosen) >= _FEWEST_FOR_LINKAGE and len(self._windows) and len(places):
            weights = self.weights[(places - sample.joined.start) // chunk_bases]
            self._add_linkage(
                linkage, (places - start) // chunk_bases, np.interp(places, *self._knots), genotypes, weights
            )
        edges = np.append(np.arange(start, end, self.cell), end)
        symbols = self._symbols(edges, (places - start) // self.cell, genotypes, chances)
        return bases, spectra, linkage, PairCells(symbols, self._moves(edges))

    def _minor_counts(self, alleles: Int8, chances: Float64) -> Int64:
        """Count among haplotypes that are drawn at random at each site. A site with too few calls gets zero."""
        size = self._sample.haplotypes
        ones, zeros = (np.count_nonzero(alleles == allele, axis=1) for allele in (1, 0))
        is_enough = ones + zeros >= size
        drawn = self._random.hypergeometric(ones * is_enough, np.where(is_enough, zeros, size), size)
        minor = np.minimum(drawn, size - drawn)
        self.spectrum += np.bincount(minor, minlength=len(self.spectrum))
        self.varying += chances.sum()
        self.counted += float(chances @ is_enough)
        return np.asarray(minor)

    def _symbols(self, edges: Int64, site_cells: Int64, genotypes: Int8, chances: Float64) -> UInt8:
        """A missing call hides as much of the bases around it as its site has of their diversity."""
        if self._sample.pairs_across_samples:
            first = genotypes[:, :-1:2][:, : self._num_pairs]
            second = genotypes[:, 1::2][:, : self._num_pairs]
            is_called = (first >= 0) & (second >= 0)
            differs = np.abs(first - second) > self._random.integers(2, size=first.shape, dtype=np.int8)
        else:
            is_called = genotypes[:, : self._num_pairs] >= 0
            differs = genotypes[:, : self._num_pairs] == 1
        cells = len(edges) - 1
        observed = FULL_EXPOSURE * np.diff(self._sample.observed.count_before(edges)) / self.cell
        groups = site_cells // _CELLS_FOR_CALLS
        weights = np.bincount(groups, chances, cells // _CELLS_FOR_CALLS + 1)
        rounding = self._random.random(cells)
        symbols = np.empty((differs.shape[1], cells), np.uint8)
        for pair, calls in enumerate(is_called.T):
            called = np.bincount(groups, chances * calls, len(weights))
            shares = (called + (called.sum() + 1) / (weights.sum() + 1)) / (weights + 1)
            differences = np.bincount(site_cells[differs[:, pair] & calls], minlength=cells).clip(max=FULL_EXPOSURE)
            exposures = (observed * shares.repeat(_CELLS_FOR_CALLS)[:cells] + rounding).astype(np.uint8)
            symbols[pair] = 16 * exposures.clip(differences > 0, FULL_EXPOSURE) + differences
        return symbols

    def _moves(self, edges: Int64) -> UInt8:
        """Round each cell's distance from the last up or down at random, so that the mean is kept."""
        middles = np.interp(edges[:-1] + self.cell / 2, *self._knots)
        distances = np.diff(middles, prepend=-np.inf) / self.cell
        numbers = np.interp(distances, self.distances, np.arange(len(self.distances)))
        return np.asarray(numbers.round(3) + self._random.random(len(numbers)), np.uint8)

    def _add_linkage(self, linkage: Float64, chunks: Int64, places: Float64, genotypes: Int8, weights: Float64) -> None:
        """Sum over the pairs of sites in two windows, as the product of the windows' matrices of relatedness."""
        numbers = (places // self._windows[0]).astype(np.int64)
        firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
        matrices, variances = _relatedness(genotypes, weights, firsts)
        sums = np.add.reduceat(np.array([variances, variances * (places - places[0])]), firsts, axis=1)
        numbers = numbers[firsts]
        chunks = chunks[firsts]
        for level in range(len(self._windows)):
            totals, moments = sums
            centres = moments / totals.clip(1e-9)
            for lag in _LAGS:
                later = np.searchsorted(numbers, numbers + lag).clip(max=len(numbers) - 1)
                left = np.flatnonzero((numbers[later] == numbers + lag) & (totals * totals[later] > 0))
                right = later[left]
                products = totals[left] * totals[right]
                values = (
                    np.vecdot(matrices[left], matrices[right]),
                    products,
                    products / (centres[right] - centres[left]),
                )
                np.add.at(linkage[:, :, level], (chunks[left] + chunks[right]) // 2, np.transpose(values))
            firsts = np.flatnonzero(np.diff(numbers // 2, prepend=-1))
            matrices = np.add.reduceat(matrices, firsts)
            sums = np.add.reduceat(sums, firsts, axis=1)
            numbers = numbers[firsts] // 2
            chunks = chunks[firsts]


def _weights(knots: Float64, starts: Int64) -> Float64:
    """Weigh each chunk by the rate of crossovers from the start of the one before it to the end of the one after."""
    places, distances = knots
    rates = np.diff(distances) / np.diff(places).clip(1)
    linked = np.cumulative_sum(np.where(rates < JOIN, rates, 1) * np.diff(places), include_initial=True)
    edges = np.pad(np.append(starts, places[-1]), 1, "edge")
    lengths = np.interp(edges, places, linked)
    local = (lengths[3:] - lengths[:-3]) / (edges[3:] - edges[:-3]) + _MAP_DISTANCES[0]
    return np.asarray(local * (1 + _HALF_WEIGHT) / (local + _HALF_WEIGHT))


def _relatedness(genotypes: Int8, weights: Float64, firsts: Int64) -> tuple[Float32, Float64]:
    """Return [window, pair of samples], and the variance of each site.

    The matrices are U-centred (Székely and Rizzo 2014). The product of two is then an unbiased estimate of the sum of
    the squared covariances between their sites, which needs no phase.
    """
    samples = genotypes.shape[1]
    is_called = genotypes >= 0
    called = is_called.sum(axis=1)
    values = genotypes.clip(0).astype(np.float32)
    values -= (values.sum(axis=1) / called.clip(1))[:, None]
    values *= is_called * np.sqrt(weights, dtype=np.float32)[:, None]
    variances = np.vecdot(values, values) / (called - 1).clip(1)
    values /= is_called.mean(axis=0).clip(0.1)
    rows, columns = np.triu_indices(samples, 1)
    matrices = np.empty((len(firsts), len(rows)), np.float32)
    for matrix, window in zip(matrices, np.split(values, firsts[1:]), strict=True):
        products = window.T @ window
        sums = products.sum(axis=1) - products.diagonal()
        margins = (sums - sums.sum() / (2 * samples - 2)) / (samples - 2)
        matrix[:] = products[rows, columns] - margins[rows] - margins[columns]
    return matrices * np.float32(np.sqrt(2 / (samples * (samples - 3)))), variances
