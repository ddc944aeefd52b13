"""Spans of positions on a contig."""

from collections.abc import Iterable
from typing import NamedTuple

LAST_POSITION = 2**31 - 1  # BCF cannot hold a higher position.


class Span(NamedTuple):
    """Positions, which count from one as in VCF, or indices. Both ends are included."""

    first: int
    last: int

    @property
    def indices(self) -> slice:
        """The slice that a span of indices stands for."""
        return slice(self.first, self.last + 1)

    def within(self, other: Span) -> Span:
        """The part that two spans share. It ends before it starts if they share none."""
        return Span(max(self.first, other.first), min(self.last, other.last))


WHOLE_CONTIG = Span(0, LAST_POSITION)


def overlapping[Piece: tuple[int, ...]](pieces: list[Piece], span: Span) -> list[Piece]:
    """Keep the pieces that reach into the span. A piece is a tuple that starts with its first and last positions."""
    return [piece for piece in pieces if piece[1] >= span.first and piece[0] <= span.last]


def merge(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.first <= merged[-1].last + 1:
            merged[-1] = Span(merged[-1].first, max(span.last, merged[-1].last))
        else:
            merged.append(span)
    return merged
