"""Gather what is known of the phase before phasing: from parents, a scaffold, and the target's own calls."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.arrays import Bool, Int16, Int64
from csdtools.data.contigs import ContigNames, name_some
from csdtools.data.haplotypes import MISSING
from csdtools.data.markers import MarkerMap
from csdtools.data.pedigree import Pedigree
from csdtools.data.sites import Genotypes
from csdtools.data.spans import Span
from csdtools.data.store import GenotypeStore
from csdtools.methods.phase.sets import ORDERED, PhaseSets
from csdtools.qc.harmonise import HarmonisedCalls
from csdtools.qc.matching import match_sites
from csdtools.qc.overlap import LEAST_SHARED
from csdtools.qc.study import Study

_BATCHES_CHECKED = 64
# These are added to values of PS, so that sets from different sources have different labels.
_SCAFFOLD_LABELS = 1 << 33
_TARGET_LABELS = 1 << 34


class Scaffold:
    """Phased genotypes of some of the target's samples, at some of its sites."""

    def __init__(self, store: GenotypeStore, study: Study) -> None:
        target = study.target
        columns = {name: column for column, name in enumerate(store.samples)}
        self._store = store
        self._columns = np.array([columns.get(name, -1) for name in target.samples])
        if self._columns.max() < 0:
            raise InputError(f"{store.name} has no sample of {target.name}: it has {name_some(store.samples)}")
        names = ContigNames(store.contigs)
        self._contigs = {name: match for name in target.contigs if (match := names.find(name, study.scope.names))}
        if not self._contigs:
            raise InputError(f"{store.name} has no chromosome of {target.name}: it has {name_some(store.contigs)}")
        self._check(target)

    def _check(self, target: GenotypeStore) -> None:
        """Refuse a scaffold that would add nothing. Its first batches on each contig are enough to tell."""
        comparable = 0
        shared = 0
        has_phase = False
        for contig, spelling in self._contigs.items():
            batches = self._store.batches(spelling, _span_of(target.contigs[contig].positions))
            for batch in islice(batches, _BATCHES_CHECKED):
                target_sites = target.sites(contig, _span_of(batch.sites.positions))
                comparable += min(len(batch.sites), max(len(target_sites), 1))
                shared += len(match_sites(batch.sites, target_sites).links)
                has_phase |= bool(_phased_heterozygotes(batch).any())
        if shared <= LEAST_SHARED * comparable:
            raise InputError(
                f"{self._store.name} shares hardly any sites with {target.name}; check that both use one genome build"
            )
        if not has_phase:
            raise InputError(f"{self._store.name} has no phased heterozygotes, so it is no scaffold; phase it first")

    def sets(self, contig: str, batch: Genotypes, marker_map: MarkerMap, first_marker: int) -> list[PhaseSets]:
        """Return the scaffold's phase wherever its genotypes agree with those of a batch of the target."""
        if contig not in self._contigs:
            return []
        sets = []
        target_pairs = batch.calls.reshape(*batch.unphased.shape, 2)
        for scaffold in self._store.batches(self._contigs[contig], _span_of(batch.sites.positions)):
            matched = HarmonisedCalls.translate(scaffold, batch.sites, match_sites(scaffold.sites, batch.sites))
            pairs = np.full_like(target_pairs, MISSING)
            pairs[matched.typed_sites] = matched.calls.reshape(*matched.unphased.shape, 2)[:, self._columns]
            agrees = (pairs == target_pairs).all(axis=2) | (pairs[..., ::-1] == target_pairs).all(axis=2)
            phased = agrees & (self._columns >= 0)
            phased[matched.typed_sites] &= ~scaffold.unphased[matched.typed_origins][:, self._columns]
            labels = np.zeros(phased.shape, np.int64)
            labels[matched.typed_sites] = _labels(scaffold, _SCAFFOLD_LABELS)[matched.typed_origins][:, self._columns]
            sets.append(_as_sets(marker_map, pairs.reshape(len(pairs), -1), phased, labels, first_marker))
        return sets


@dataclass(frozen=True)
class KnownPhase:
    """The known phase of one window. Parents overrule a scaffold, and a scaffold overrules the target."""

    contig: str
    pedigree: Pedigree | None
    scaffold: Scaffold | None
    ignore_phase: bool
    _by_source: dict[str, list[PhaseSets]] = field(default_factory=lambda: defaultdict(list))

    def add(self, batch: Genotypes, marker_map: MarkerMap, first_marker: int) -> None:
        if self.pedigree:
            calls, known = self.pedigree.phase(batch.calls)
            self._by_source["parents"].append(_as_sets(marker_map, calls, known, np.array(ORDERED), first_marker))
        if self.scaffold:
            self._by_source["scaffold"] += self.scaffold.sets(self.contig, batch, marker_map, first_marker)
        if not self.ignore_phase and (phased := _phased_heterozygotes(batch)).any():
            labels = _labels(batch, _TARGET_LABELS)
            self._by_source["target"].append(_as_sets(marker_map, batch.calls, phased, labels, first_marker))

    def counts(self, first_marker: int, end_marker: int) -> dict[str, int]:
        return {
            f"heterozygotes_with_phase_from_{source}": sum(
                int(np.count_nonzero((first_marker <= part.markers) & (part.markers < end_marker)))
                for part in self._by_source[source]
            )
            for source in ("parents", "scaffold", "target")
        }

    def sets(self) -> PhaseSets:
        sets = PhaseSets.join(self._by_source["parents"])
        sets = sets.over(PhaseSets.join(self._by_source["scaffold"]), _SCAFFOLD_LABELS)
        return sets.over(PhaseSets.join(self._by_source["target"]), _TARGET_LABELS)


def _span_of(positions: Int64) -> Span:
    return Span(int(positions[0]), int(positions[-1]))


def _phased_heterozygotes(batch: Genotypes) -> Bool:
    return np.asarray((batch.calls[:, ::2] != batch.calls[:, 1::2]) & ~batch.unphased & (batch.calls[:, 1::2] >= 0))


def _labels(batch: Genotypes, offset: int) -> Int64:
    """Label each call with its phase set. As VCF specifies, the phased genotypes without PS make one set."""
    if batch.phase_sets is None:
        return np.broadcast_to(np.int64(ORDERED), batch.unphased.shape)
    return np.where(batch.phase_sets, batch.phase_sets.view(np.uint32).astype(np.int64) + offset, ORDERED)


def _as_sets(marker_map: MarkerMap, calls: Int16, phased: Bool, labels: Int64, first_marker: int) -> PhaseSets:
    """List the heterozygotes among the `phased` calls. Their labels are given for each call, or once for all."""
    markers, samples = np.nonzero(phased[marker_map.sites])
    sites = marker_map.sites[markers]
    alleles = marker_map.alleles[markers]
    first = calls[sites, 2 * samples]
    second = calls[sites, 2 * samples + 1]
    labels = np.broadcast_to(labels, phased.shape)[sites, samples]
    sets = PhaseSets(samples, markers + first_marker, first == alleles, labels)
    return sets[((first == alleles) != (second == alleles)) & (first >= 0) & (second >= 0)]
