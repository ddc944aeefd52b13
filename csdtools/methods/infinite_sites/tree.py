"""The perfect phylogeny of some sequences."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from csdtools.data.arrays import Bool, Int64


class ConflictError(ValueError):
    """Two sites cannot each have mutated only once."""

    def __init__(self, first: int, second: int) -> None:
        super().__init__(f"sites {first} and {second} fail the four-gamete test")
        self.sites = first, second


@dataclass(frozen=True)
class GeneTree:
    """Each edge is one mutation, and parents come first. Vertex 0 is the root, or else holds the first sequence."""

    parents: Int64  # -1 for vertex 0
    homes: Int64  # each sequence's vertex
    is_rooted: bool

    @classmethod
    def build(cls, alleles: Bool, is_rooted: bool) -> Self:
        """From [site, sequence], where True is derived if it `is_rooted`. Sites that do not vary are ignored."""
        derived = alleles if is_rooted else alleles != alleles[:, :1]
        carriers, homes = derived.sum(axis=1), np.zeros(derived.shape[1], np.int64)
        sites = [site for site in np.argsort(-carriers, kind="stable").tolist() if 0 < carriers[site] < len(homes)]
        parents = [-1]
        for site in sites:
            own = homes[derived[site]]
            if own.min() != own.max():  # the later vertex's mutation is in some of the carriers only
                raise ConflictError(*sorted([sites[own.max() - 1], site]))
            homes[derived[site]] = len(parents)
            parents.append(own[0])
        return cls(np.array(parents), homes, is_rooted)

    @cached_property
    def counts(self) -> Int64:
        """Of the sequences at each vertex."""
        return np.bincount(self.homes, minlength=len(self.parents))

    @property
    def sites(self) -> int:
        return len(self.parents) - 1

    @property
    def roots(self) -> range:
        return range(1 if self.is_rooted else len(self.parents))

    @cached_property
    def neighbours(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.parents]
        for child, parent in enumerate(self.parents[1:].tolist(), 1):
            found[child].append(parent)
            found[parent].append(child)
        return found

    def links(self) -> tuple[list[int], list[int]]:
        """Each vertex's degree, and the sum of its neighbours."""
        return list(map(len, self.neighbours)), list(map(sum, self.neighbours))

    @cached_property
    def _below(self) -> list[int]:
        ranks: list[int] = (self.counts + 1).tolist()
        for child in range(self.sites, 0, -1):
            ranks[self.parents[child]] += ranks[child]
        return ranks

    def rank(self, vertex: int, parent: int) -> int:
        """The sequences and mutations on the vertex's side of its edge to a neighbour, with that edge."""
        return self._below[vertex] if self.parents[vertex] == parent else self._below[0] - self._below[parent]

    def branches(self, vertex: int, parent: int) -> tuple[int, ...]:
        """The ranks of the subtrees of a vertex, from the greatest down, and then its number of sequences."""
        ranks = (self.rank(child, vertex) for child in self.neighbours[vertex] if child != parent)
        return *sorted(ranks, reverse=True), int(self.counts[vertex])

    def from_root(self, root: int) -> list[tuple[int, int]]:
        """Each vertex with its parent, from the top."""
        found = [(root, -1)]
        for vertex, parent in found:
            found += [(child, vertex) for child in self.neighbours[vertex] if child != parent]
        return found
