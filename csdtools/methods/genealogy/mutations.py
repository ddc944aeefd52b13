"""Put the mutations of every site on the trees of a contig, so that they give back the calls."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import tskit

from csdtools.data.arrays import Bool, Int64
from csdtools.data.haplotypes import MISSING
from csdtools.methods.genealogy.sites import CalledSite

_MOST_ALLELES = 63  # tskit's parsimony takes no more.

type Placement = tuple[int, list[tuple[int, int]]]  # It has the ancestral allele, and each mutation's node and allele.


class KnownClade(NamedTuple):
    """What threading found at a site with two alleles."""

    node: int
    carrier: int  # This haplotype has the derived allele.
    miscalls: int


class MutationMapper:
    def __init__(self, tables: tskit.TableCollection, haplotypes: Int64) -> None:
        """The tables have the trees, and their samples are these haplotypes."""
        self._tree = tables.tree_sequence().first()
        self._haplotypes = haplotypes
        self._positions: list[int] = []
        self._ancestral: list[str] = []
        self._metadata: list[bytes] = []
        self._mutations: list[tuple[int, int, str]] = []
        self.missing_calls = 0

    def add(
        self, sites: Iterable[CalledSite], exists: Bool, clades: Mapping[int, KnownClade], given: Mapping[int, int]
    ) -> None:
        """`clades` and `given` are by position. The `given` ancestral alleles are numbered as the records list them."""
        absent = ~exists
        for site in sites:
            site.calls[absent] = MISSING
            self.missing_calls += int(np.count_nonzero(exists & (site.calls == MISSING)))
            allele = site.allele_listed_as(given.get(site.position, MISSING))
            ancestral, mutations = self._place(site, clades.get(site.position), allele)
            self._mutations += [(len(self._positions), node, site.alleles[allele]) for node, allele in mutations]
            self._positions.append(site.position - 1)
            self._ancestral.append(site.alleles[ancestral])
            names = {"id": ";".join(site.names)} if site.names else {}
            self._metadata.append(json.dumps({"alleles": site.alleles, **names}, separators=(",", ":")).encode())

    def write(self, tables: tskit.TableCollection) -> None:
        states, state_offsets = tskit.pack_strings(self._ancestral)
        tables.sites.append_columns(self._positions, states, state_offsets, *tskit.pack_bytes(self._metadata))
        states, state_offsets = tskit.pack_strings([allele for _, _, allele in self._mutations])
        sites, nodes = np.array([row[:2] for row in self._mutations], np.int32).reshape(-1, 2).T
        tables.mutations.append_columns(
            site=sites, node=nodes, derived_state=states, derived_state_offset=state_offsets
        )
        tables.compute_mutation_parents()
        tables.compute_mutation_times()

    def _place(self, site: CalledSite, clade: KnownClade | None, given: int) -> Placement:
        if clade and not site.listed and len(site.alleles) == 2 and site.calls[clade.carrier] != MISSING:
            derived = int(site.calls[clade.carrier])
            if not clade.miscalls and given != derived:
                return 1 - derived, [(clade.node, derived)]
            if given == MISSING:
                return self._parsimonious(site, 1 - derived)
        return self._parsimonious(site, None if given == MISSING else given)

    def _parsimonious(self, site: CalledSite, ancestral: int | None) -> Placement:
        """Find the fewest mutations that give the calls. Without an `ancestral` allele, a tie goes to the commoner."""
        calls = site.calls[self._haplotypes]
        counts = np.bincount(calls + 1, minlength=len(site.alleles) + 1)[1:]
        if not counts.any():
            return ancestral or 0, []
        ranking = np.argsort(-counts, kind="stable").tolist()
        if ancestral is not None:
            ranking.insert(0, ranking.pop(ranking.index(ancestral)))
        ranks = np.append(np.argsort(ranking), MISSING)[calls]
        strays = np.flatnonzero(ranks >= _MOST_ALLELES)  # Each of these gets a mutation of its own.
        ranks[strays] = MISSING
        self._tree.seek(site.position - 1)
        state, mutations = self._tree.map_mutations(ranks, ranking, None if ancestral is None else 0)
        placed = [(mutation.node, mutation.derived_state) for mutation in mutations]
        return state, placed + list(zip(strays.tolist(), calls[strays].tolist(), strict=True))
