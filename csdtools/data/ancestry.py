"""Local ancestry along the bins of a genome, as the method gives it and the writers take it."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from csdtools.data.arrays import Bool, Float32, Float64, Int8, Int64, UInt16
from csdtools.data.spans import WHOLE_CONTIG, Span

SURE = 1000  # Probabilities count thousandths.
NO_SOURCE = -1


class Bins(NamedTuple):
    """Consecutive bins of one contig. Each reaches half way to the markers of the next."""

    contig: str
    edges: Int64  # Each bin starts at this position, and the last one ends before the last edge.
    opens_contig: bool
    closes_contig: bool

    def holding(self, positions: Int64) -> Int64:
        """Find the bin of each position. One beyond the ends gets the nearest."""
        return np.searchsorted(self.edges[1:-1], positions, side="right")

    @property
    def reach(self) -> Span:
        """The positions that take their ancestry from these bins."""
        first = WHOLE_CONTIG.first if self.opens_contig else int(self.edges[0])
        return Span(first, WHOLE_CONTIG.last if self.closes_contig else int(self.edges[-1]) - 1)


@dataclass(frozen=True)
class BinAncestry:
    """The ancestry of all the samples in some bins, with the haplotypes in the order in which they came."""

    bins: Bins
    thousandths: UInt16  # This is [bin, haplotype, source]. All are zero where a haplotype is absent or never called.
    is_exchanged: Bool  # The [bin, sample] has had an odd number of errors of phase since the contig began.

    @classmethod
    def none(cls, samples: int, sources: int) -> Self:
        """Make one bin in which no haplotype has any ancestry."""
        bins = Bins("", np.array(WHOLE_CONTIG), opens_contig=True, closes_contig=True)
        return cls(bins, np.zeros((1, 2 * samples, sources), np.uint16), np.zeros((1, samples), bool))

    @cached_property
    def mended(self) -> UInt16:
        """The thousandths once errors of phase are undone."""
        return in_mended_order(self.thousandths, self.is_exchanged)

    @cached_property
    def sources(self) -> Int8:
        """The likeliest source of each [bin, haplotype], once errors of phase are undone."""
        sources = np.full(self.likeliest.shape, NO_SOURCE, np.int8)
        for source in reversed(range(self.mended.shape[2])):
            sources[self.mended[..., source] == self.likeliest] = source
        sources[self.likeliest == 0] = NO_SOURCE
        return sources

    @cached_property
    def likeliest(self) -> UInt16:
        """The thousandths of those sources."""
        return np.asarray(reduce(np.maximum, self.mended.transpose(2, 0, 1)))


def in_mended_order[Value: np.generic](values: NDArray[Value], is_exchanged: Bool) -> NDArray[Value]:
    """Exchange the two haplotypes of some [row, sample], in values that are [row, haplotype, ...]."""
    if not is_exchanged.any():
        return values
    pairs = values.reshape(*is_exchanged.shape, 2, -1)
    return np.where(is_exchanged[..., None, None], pairs[:, :, ::-1], pairs).reshape(values.shape)


def as_probabilities(thousandths: UInt16) -> Float32:
    return np.asarray(np.divide(thousandths, SURE, dtype=np.float32))


class Tracts(NamedTuple):
    """Stretches of one source on a contig. A tract runs from its start up to its end, which is left out."""

    contig: str
    starts: Int64
    ends: Int64
    haplotypes: Int64
    sources: Int8
    probabilities: Float64  # The source has this mean probability over the tract's bases.

    def take(self, chosen: Int64 | Bool) -> Tracts:
        return Tracts._make([self.contig, *(column[chosen] for column in self[1:])])

    def within(self, span: Span) -> Tracts:
        inside = self.take((self.starts <= span.last) & (self.ends > span.first))
        return inside._replace(starts=inside.starts.clip(span.first), ends=inside.ends.clip(max=span.last + 1))


class MixedReference(NamedTuple):
    """A sample of the panel that does not wholly belong to its deme."""

    sample: str
    deme: str
    proportions: Float64  # [deme]
