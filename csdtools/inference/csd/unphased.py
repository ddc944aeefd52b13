"""The probability of an unphased sample: the sum over its phasings of π(first | donors) π(second | donors and first).

Each heterozygote doubles the phasings. Once they pass HYPOTHESES, those that matter least are each merged into the one
most like it. A merge keeps their weight and each haplotype's forward values, and loses only the tie between the two.
With a large panel, the hypotheses are followed for groups of donors that are alike within the partition's blocks.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from csdtools._core.hmm import grouping
from csdtools._core.simd.buffers import aligned
from csdtools.base.errors import TooLargeError
from csdtools.data.arrays import Float64, Int32, Int64
from csdtools.inference.csd.terms import SiteBlock, Term, orders
from csdtools.inference.csd.walks import Kernel, log_sum
from csdtools.model.partition import CLASSES, END, FIRST, INNER, INNER_END, Partition

HYPOTHESES = 16  # The most phasings that are kept.
FEWEST_DONORS_TO_GROUP = 1000
_NEGLIGIBLE_LOSS = 1e-4
_NEGLIGIBLE_VALUE = 2e-3  # Donors below this fraction of the mean value are grouped by their alleles alone.
_HETEROZYGOTES_PER_GROUPING = 2  # With fewer in a block, on average, grouping costs more than it saves.


class _Rows(NamedTuple):
    """For each row of values: a donor with its alleles, how many donors it counts as, and its class in the block."""

    donors: Int32
    counts: Float64
    classes: Int64


class PairWalk:
    """Values are [haplotype, hypothesis, row, interval], and each haplotype's have a mean of one.

    There is a row for each donor, or two for each group. The last row is the first haplotype as a donor to the second.
    """

    def __init__(self, term: Term, is_linked: bool) -> None:
        self.log_probability = 0.0
        self._term = term
        self._is_linked = is_linked
        self._is_exact = True
        self._log_weights = np.zeros(1)
        self._values: Float64 = np.empty(0)

    def cross(self, window: SiteBlock, kernels: Sequence[Kernel]) -> None:
        self._genotypes = window.queries[self._term.query : self._term.query + 2]
        donors = self._term.donors
        if not self._values.size:
            self._values = kernels[0].tables.start(2 * (len(donors) + 1)).reshape(2, 1, len(donors) + 1, -1)
            self._values[0, :, -1] = 0
        rows = _Rows(donors, self._term.multiplicities, donors.astype(np.int64))
        depth = len(window.donors.widths) - 1 if len(donors) >= FEWEST_DONORS_TO_GROUP else 0
        self._cross_block(kernels, window.donors, window.donors.blocks[0], depth, rows)
        self.log_probability = log_sum(self._log_weights).item()

    def _cross_block(
        self, kernels: Sequence[Kernel], partition: Partition, block: Int64, depth: int, rows: _Rows
    ) -> Float64:
        """Group the donors within each child of the block, to at most this depth, if there is enough work to repay it.

        The result is the descent of the hypotheses: the share, [new, old], that each old one has in each new one.
        """
        first, end = block[[FIRST, END]].tolist()
        heterozygotes = first + np.flatnonzero(self._genotypes[0, first:end] != self._genotypes[1, first:end])
        if not depth or len(heterozygotes) < _HETEROZYGOTES_PER_GROUPING * (block[INNER_END] - block[INNER]):
            return self._follow(kernels, rows, sorted({first, *heterozygotes.tolist(), end}))
        descent = np.eye(len(self._log_weights))
        for child in partition.blocks[block[INNER] : block[INNER_END]]:
            inner = rows._replace(classes=partition.classes[child[CLASSES] + rows.classes].astype(np.int64))
            groups = None if self._is_exact else _DonorGroups(self._values, inner, kernels[0].tables.prior)
            if groups and len(groups.rows.donors) < len(rows.donors):
                self._values = groups.values
                step = self._cross_block(kernels, partition, child, depth - 1, groups.rows)
                self._values = groups.spread(self._values, step)
            else:
                step = self._cross_block(kernels, partition, child, depth - 1, inner)
            descent = step @ descent
        return descent

    def _follow(self, kernels: Sequence[Kernel], rows: _Rows, cuts: list[int]) -> Float64:
        """Go from each cut to the next, trying every order of the alleles at the cut, and return the descent."""
        tables = kernels[0].tables
        shares = np.array([np.append(rows.counts, side) / (self._term.size + side) for side in range(2)])
        pair = self._genotypes.copy()
        descent = np.eye(len(self._log_weights))
        for first, end in pairwise(cuts):
            ways = orders(self._genotypes[:, first], len(tables.emissions) - 1)
            values = aligned((2, len(ways), *self._values.shape[1:]), np.float64)
            values[:] = self._values[:, None]
            logs: list[float] = []
            for way, order in enumerate(ways):
                pair[:, first] = order
                for one, other in zip(values[0, way], values[1, way], strict=True):
                    logs += kernels[0].forward.advance(one[:-1], rows.donors, shares[0, :-1], pair[0], first, end)
                    logs += kernels[1].forward.advance(other, rows.donors, shares[1], pair[1], first, end, pair[0])
            log_scales, log_means = np.array(logs).reshape(-1, 2, 2).T
            self._log_weights = np.concatenate([self._log_weights] * len(ways)) + (log_scales + log_means).sum(axis=0)
            scales = np.exp(-log_means, out=np.zeros(log_means.shape), where=log_means > -700)
            values = values.reshape(2, -1, *values.shape[3:])
            mixture = self._merge((values @ tables.prior) * scales[..., None] * shares[:, None])
            self._values = _mixed(mixture * scales[:, None], values)
            descent = mixture @ np.concatenate([descent] * len(ways))
        return descent

    def _merge(self, posteriors: Float64) -> Float64:
        """Choose the hypotheses to keep, given each one's posteriors of the donors, [haplotype, hypothesis, row].

        The weights are updated. The result, [kept, hypothesis], is the share that each has in each that is kept.
        """
        ranking = np.argsort(-self._log_weights, kind="stable")
        best = self._log_weights[ranking[0]]
        if best == -np.inf:
            self._log_weights = self._log_weights[:1]
            return np.eye(1, len(ranking))
        self._is_exact &= len(ranking) <= HYPOTHESES
        if self._is_exact:
            return np.eye(len(ranking))
        if not self._is_linked:
            raise TooLargeError(
                f"without recombination, an unphased sample may have only {HYPOTHESES.bit_length() - 1} "
                "heterozygotes; phase it with csd-phase, or use a CSD with ρ above zero"
            )
        weights = np.exp(self._log_weights[ranking] - best)
        roots = np.sqrt(posteriors[:, ranking])
        # This is the product of the two haplotypes' Hellinger distances.
        distances = np.sqrt(np.maximum(1 - roots @ roots.swapaxes(1, 2), 1e-12)).prod(axis=0)
        losses = weights * distances.min(axis=1, where=np.tri(len(weights), k=-1, dtype=bool), initial=1)
        kept = np.sort(np.argsort(-losses, kind="stable")[:HYPOTHESES])
        kept = kept[losses[kept] > _NEGLIGIBLE_LOSS]
        homes = distances[:, kept].argmin(axis=1)
        homes[kept] = np.arange(len(kept))
        totals = np.bincount(homes, weights)
        self._log_weights = best + np.log(totals)
        mixture = np.zeros((len(kept), len(ranking)))
        mixture[homes, ranking] = weights / totals[homes]
        return mixture


class _DonorGroups:
    """Donors that have the same alleles throughout a block, and values within a factor of e where it starts.

    All donors of a group go from a value g to (kept g + gained), so two rows can stand for them. One has their mean.
    The other starts at zero and counts as no donor, and so ends as what was gained. The kept part is then shared among
    the donors by their values where the block started. That is exact unless hypotheses that differed there were merged.
    """

    def __init__(self, values: Float64, rows: _Rows, prior: Float64) -> None:
        self._values = values
        # The second rows of outer groups go with their first rows.
        counted = np.count_nonzero(rows.counts)
        standing = (values[:, :, :counted] @ prior).reshape(-1, counted)
        ratios = np.maximum(standing / _NEGLIGIBLE_VALUE, 1)
        grades = np.ceil(np.log(ratios)).astype(np.int64)
        hashes = 37 ** np.arange(len(grades)) @ grades  # A collision only makes a coarser group within one class.
        keys = rows.classes[:counted] << 40 | hashes % 2**40
        _, examples, group_of = np.unique(keys, return_index=True, return_inverse=True)
        self._group_of = np.resize(group_of, len(rows.counts))
        examples = np.tile(examples, 2)
        counts = np.bincount(self._group_of, rows.counts, len(examples))
        self.rows = _Rows(rows.donors[examples], counts, rows.classes[examples])
        self.values = aligned((*values.shape[:2], len(examples) + 1, len(prior)), np.float64)
        self.values[:] = 0
        grouping.gather(_vectors(values), self._group_of, rows.counts / counts[self._group_of], _vectors(self.values))
        self.values[:, :, -1] = values[:, :, -1]

    def spread(self, values: Float64, descent: Float64) -> Float64:
        """Turn the groups' rows at the end of the block back into the rows that they stand for."""
        means, gained = np.split(values[:, :, :-1], 2, axis=2)
        means_before = _mixed(descent, self.values)[:, :, : means.shape[2]]
        kept = np.maximum(means - gained, 0) / np.maximum(means_before, 1e-250)
        by_donor = _mixed(descent, self._values)
        grouping.spread(_vectors(by_donor), self._group_of, _vectors(kept), _vectors(gained.copy()))
        by_donor[:, :, -1] = values[:, :, -1]
        return by_donor


def _mixed(mixture: Float64, values: Float64) -> Float64:
    """Make new hypotheses as weighted sums. The mixture is [new, old], or else [haplotype, new, old]."""
    mixed = aligned((2, mixture.shape[-2], values[0, 0].size), np.float64)
    np.matmul(mixture, values.reshape(2, values.shape[1], -1), out=mixed)
    return mixed.reshape(2, -1, *values.shape[2:])


def _vectors(values: Float64) -> Float64:
    return values.reshape(-1, *values.shape[2:])
