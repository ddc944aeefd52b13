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

    parents: Int64  # Vertex 0 has -1.
    homes: Int64  # Each sequence sits at this vertex.
    is_rooted: bool

    @classmethod
    def build(cls, alleles: Bool, is_rooted: bool) -> Self:
        """`alleles` is [site, sequence]. In a rooted tree, True is derived. Sites that do not vary are ignored."""
        derived = alleles if is_rooted else alleles != alleles[:, :1]
        carriers = derived.sum(axis=1)
        homes = np.zeros(derived.shape[1], np.int64)
        sites = [site for site in np.argsort(-carriers, kind="stable").tolist() if 0 < carriers[site] < len(homes)]
        parents = [-1]
        for site in sites:
            vertices = homes[derived[site]]
            if vertices.min() != vertices.max():  # Only some carriers have the later vertex's mutation.
                raise ConflictError(*sorted([sites[vertices.max() - 1], site]))
            homes[derived[site]] = len(parents)
            parents.append(vertices[0])
        return cls(np.array(parents), homes, is_rooted)

    @cached_property
    def counts(self) -> Int64:
        """The number of sequences at each vertex."""
        return np.bincount(self.homes, minlength=len(self.parents))

    @property
    def sites(self) -> int:
        return len(self.parents) - 1

    @property
    def roots(self) -> range:
        return range(1 if self.is_rooted else len(self.parents))

    @cached_property
    def neighbours(self) -> list[list[int]]:
        adjacent: list[list[int]] = [[] for _ in self.parents]
        for child, parent in enumerate(self.parents[1:].tolist(), 1):
            adjacent[child].append(parent)
            adjacent[parent].append(child)
        return adjacent

    def links(self) -> tuple[list[int], list[int]]:
        """Return each vertex's degree, and the sum of its neighbours' numbers, which for a tip is its one neighbour."""
        return list(map(len, self.neighbours)), list(map(sum, self.neighbours))

    @cached_property
    def _below(self) -> list[int]:
        ranks: list[int] = (self.counts + 1).tolist()
        for child in range(self.sites, 0, -1):
            ranks[self.parents[child]] += ranks[child]
        return ranks

    def rank(self, vertex: int, parent: int) -> int:
        """Count the sequences and mutations on the vertex's side of its edge to `parent`, including that edge."""
        return self._below[vertex] if self.parents[vertex] == parent else self._below[0] - self._below[parent]

    def branches(self, vertex: int, parent: int) -> tuple[int, ...]:
        """List the ranks of the subtrees of a vertex, from the greatest down, and then its number of sequences."""
        ranks = (self.rank(child, vertex) for child in self.neighbours[vertex] if child != parent)
        return *sorted(ranks, reverse=True), int(self.counts[vertex])

    def from_root(self, root: int) -> list[tuple[int, int]]:
        """List each vertex with its parent, from the top down."""
        order = [(root, -1)]
        for vertex, parent in order:
            order += [(child, vertex) for child in self.neighbours[vertex] if child != parent]
        return order
