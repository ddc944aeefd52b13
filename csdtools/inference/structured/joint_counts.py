"""Count the sites of each pair of demes by their carriers in both, in blocks along the genome."""

from functools import cache, cached_property
from itertools import combinations
from typing import Self

import numpy as np

from csdtools.data.arrays import Float64, Int8, Int64

FINEST_BLOCKS = 64
_FEWEST_BLOCKS = 8
_MOST_CORRELATION = 0.2  # Neighbouring blocks that are more alike than this are merged.
_UNLINKED_DIFFERENCES = 25  # A block needs about this many in a pair, if crossovers are as common as mutations.
_WELL_CALLED = 0.1  # All but this share of the sites have enough calls in a deme.


class JointCells:
    """The cells of the pairs' joint spectra, as one vector. A cell and its opposite, with the alleles swapped, are one.

    Each deme's alleles are counted among so many `haplotypes`, drawn at random from those that are called at a site.
    """

    def __init__(self, haplotypes: list[int]) -> None:
        self.haplotypes = haplotypes
        self.pairs = list(combinations(range(len(haplotypes)), 2))

    @classmethod
    def suited_to(cls, alleles: Int8, labels: Int8, most: int) -> Self:
        called = (np.count_nonzero(alleles[:, labels == deme] >= 0, axis=1) for deme in range(labels.max() + 1))
        return cls([int(np.clip(np.quantile(calls, _WELL_CALLED), 2, most)) for calls in called])

    def fold(self, spectra: list[Float64]) -> Float64:
        """Turn each pair's [..., carriers in one, carriers in the other] into [..., cell]."""
        parts = []
        for spectrum in spectra:
            flat = spectrum.reshape(*spectrum.shape[:-2], -1)
            cells = np.arange(1, (flat.shape[-1] + 1) // 2)
            opposites = flat.shape[-1] - 1 - cells
            parts.append(flat[..., cells] + flat[..., opposites] * (opposites != cells))
        return np.concatenate(parts, axis=-1)

    @cached_property
    def _described(self) -> Int64:
        rows = []
        for number, pair in enumerate(self.pairs):
            sizes = np.array([self.haplotypes[deme] for deme in pair])
            counts = np.indices(tuple(sizes + 1)).reshape(2, -1).T
            counts = counts[1 : (len(counts) + 1) // 2]
            counts = np.where(2 * counts.sum(axis=1, keepdims=True) > sizes.sum(), sizes - counts, counts)
            rows.append(np.column_stack([np.full(len(counts), number), counts]))
        return np.vstack(rows)

    @property
    def pair(self) -> Int64:
        """Each cell's number among the pairs."""
        return self._described[:, 0]

    @property
    def carriers(self) -> Int64:
        """The carriers of the minor allele, as [cell, deme of the pair]."""
        return self._described[:, 1:]

    @property
    def sizes(self) -> Int64:
        """The haplotypes among which they are counted, as [cell, deme of the pair]."""
        return np.asarray(np.take(self.haplotypes, self.pairs)[self.pair])

    def count(self, alleles: Int8, labels: Int8) -> Float64:
        """Count [site, haplotype] in cells. The sites with enough calls stand for those with too few."""
        chances = []
        for deme, size in enumerate(self.haplotypes):
            members = alleles[:, labels == deme]
            called, ones = (np.count_nonzero(calls, axis=1) for calls in (members >= 0, members == 1))
            chances.append(_draws(members.shape[1], size)[called, ones])
        spectra = [chances[first].T @ chances[second] for first, second in self.pairs]
        return self.fold([spectrum * len(alleles) / max(spectrum.sum(), 0.5) for spectrum in spectra])


@cache
def _draws(most: int, size: int) -> Float64:
    """Return [called, carriers, carriers among `size` of the called]. It is zero where too few are called."""
    from scipy.special import binom

    called, carriers, drawn = np.ogrid[: most + 1, : most + 1, : size + 1]
    ways = binom(carriers, drawn) * binom((called - carriers).clip(0), size - drawn)
    return np.asarray(ways * (called >= size) / binom(called, size).clip(1))


class JointCounts:
    """`sites` is [block, cell], and the blocks have so many observed `bases`."""

    def __init__(self, cells: JointCells, sites: Float64, bases: Float64) -> None:
        self.cells = cells
        self.sites = sites[bases > 0]
        self.bases = bases[bases > 0]
        self.total: Float64 = sites.sum(axis=0)

    @property
    def residuals(self) -> Float64:
        """How far each block is from its share of the total. Their squares add up to the variance of the total."""
        shares = self.bases / self.bases.sum()
        scales = max(self._linked_blocks, 1) / (1 - shares.clip(max=0.5))
        return np.asarray((self.sites - np.outer(shares, self.total)) * np.sqrt(scales)[:, None])

    @cached_property
    def _linked_blocks(self) -> float:
        """So many short blocks share their genealogy, which their differences from each other cannot show."""
        return _UNLINKED_DIFFERENCES / max(float(np.diag(self.differences()).mean() * self.bases.mean()), 1)

    def unlinked(self) -> JointCounts:
        """Merge neighbouring blocks until they are nearly independent, however much recombination there is."""
        scaled = self.residuals / np.sqrt(self.total + 1)
        products = scaled[1:] * scaled[:-1]
        squares = scaled**2
        correlation = float(products.sum()) / max(float(squares.sum()), 1e-30)
        if len(self.bases) < FINEST_BLOCKS * 0.75 and correlation < _MOST_CORRELATION and self._linked_blocks < 1:
            return self
        if len(self.bases) < 1.5 * _FEWEST_BLOCKS:
            return self
        starts = np.arange(0, len(self.bases), 2)
        merged = (np.add.reduceat(values, starts) for values in (self.sites, self.bases))
        return JointCounts(self.cells, *merged).unlinked()

    def differences(self) -> Float64:
        """Return the differences per base in a mean pair of haplotypes, as [deme, deme]."""
        differences = np.zeros((len(self.cells.haplotypes),) * 2)
        for number, pair in enumerate(self.cells.pairs):
            sizes = np.take(self.cells.haplotypes, pair)
            shares = self.cells.carriers[self.cells.pair == number] / sizes
            products = (shares.T * self.total[self.cells.pair == number]) @ (1 - shares)
            differences[np.ix_(pair, pair)] = (products + products.T) * (1 + np.diag(1 / (sizes - 1)))
        return np.asarray(differences / self.bases.sum())


class JointTally:
    """Counts a stream of sites, which has about so many observed `bases` in all."""

    def __init__(self, cells: JointCells, labels: Int8, bases: int) -> None:
        self._cells = cells
        self._labels = labels
        self._block_length = bases / FINEST_BLOCKS
        self._sites = np.zeros((FINEST_BLOCKS, len(cells.pair)))
        self._bases = np.zeros(FINEST_BLOCKS)

    def add(self, alleles: Int8, loci: Int64) -> None:
        """Each site comes with the observed bases since the one before."""
        blocks = ((self._bases.sum() + np.cumsum(loci)) // self._block_length).clip(max=FINEST_BLOCKS - 1)
        varies = (alleles == 0).any(axis=1) & (alleles == 1).any(axis=1)
        for block in np.unique(blocks).astype(int).tolist():
            self._sites[block] += self._cells.count(alleles[(blocks == block) & varies], self._labels)
            self._bases[block] += loci[blocks == block].sum()

    def counts(self) -> JointCounts:
        return JointCounts(self._cells, self._sites, self._bases).unlinked()
