"""Gather what is known of the phase before phasing: from parents, a scaffold, and the target's own calls."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.arrays import Bool, Int64
from csdtools.data.contigs import ContigNames, name_some
from csdtools.data.haplotypes import MISSING
from csdtools.data.markers import MarkerMap
from csdtools.data.pedigree import Pedigree
from csdtools.data.sites import Genotypes
from csdtools.data.spans import Span
from csdtools.data.store import GenotypeStore
from csdtools.methods.phase.calls import known_phase
from csdtools.methods.phase.sets import NO_SETS, ORDERED, PhaseSets
from csdtools.qc.harmonise import HarmonisedCalls
from csdtools.qc.matching import match_sites
from csdtools.qc.overlap import LEAST_SHARED

_PROBED = 64
_OF_SCAFFOLD, _OF_TARGET = 1 << 33, 1 << 34  # added to the labels of their sets


class Scaffold:
    """Phased genotypes of some of the target's samples, at some of its sites."""

    def __init__(self, file: GenotypeStore, target: GenotypeStore, names: ContigNames) -> None:
        places = {name: place for place, name in enumerate(file.samples)}
        self._file, self._places = file, np.array([places.get(name, -1) for name in target.samples])
        if self._places.max() < 0:
            raise InputError(f"{file.name} has no sample of {target.name}: it has {name_some(file.samples)}")
        own = ContigNames(file.contigs)
        self._contigs = {name: found for name in target.contigs if (found := own.find(name, names))}
        if not self._contigs:
            raise InputError(f"{file.name} has no chromosome of {target.name}: it has {name_some(file.contigs)}")
        self._check(target)

    def _check(self, target: GenotypeStore) -> None:
        """Refuse a scaffold that would add nothing. Its first batches on each contig are enough to tell."""
        sites = shared = phased = 0
        for name, own in self._contigs.items():
            for batch in islice(
                self._file.batches(own, Span(*target.contigs[name].positions[[0, -1]].tolist())), _PROBED
            ):
                theirs = target.sites(name, Span(*batch.sites.positions[[0, -1]].tolist()))
                sites += min(len(batch.sites), max(len(theirs), 1))
                shared += len(match_sites(batch.sites, theirs).links)
                phased += int(np.count_nonzero(_phased_heterozygotes(batch)))
        if shared <= LEAST_SHARED * sites:
            raise InputError(
                f"{self._file.name} shares hardly any sites with {target.name}; check that both use one genome build"
            )
        if not phased:
            raise InputError(f"{self._file.name} has no phased heterozygotes, so it is no scaffold; phase it first")

    def sets(self, contig: str, batch: Genotypes, marker_map: MarkerMap, first_marker: int) -> list[PhaseSets]:
        """Where its genotypes are the batch's."""
        if contig not in self._contigs:
            return []
        sets = []
        for own in self._file.batches(self._contigs[contig], Span(*batch.sites.positions[[0, -1]].tolist())):
            seen = HarmonisedCalls.translate(own, batch.sites, match_sites(own.sites, batch.sites))
            pairs = np.full((*batch.unphased.shape, 2), MISSING, np.int16)
            pairs[seen.typed_sites] = seen.calls.reshape(*seen.unphased.shape, 2)[:, self._places]
            theirs = batch.calls.reshape(pairs.shape)
            phased = ((pairs == theirs).all(axis=2) | (pairs[..., ::-1] == theirs).all(axis=2)) & (self._places >= 0)
            phased[seen.typed_sites] &= ~own.unphased[seen.typed_origins][:, self._places]
            labels = np.zeros(phased.shape, np.int64)
            labels[seen.typed_sites] = _labels(own, _OF_SCAFFOLD)[seen.typed_origins][:, self._places]
            sets.append(known_phase(marker_map, pairs.reshape(len(pairs), -1), phased, labels, first_marker))
        return sets


@dataclass(frozen=True)
class Sources:
    pedigree: Pedigree | None = None
    scaffold: Scaffold | None = None
    own_phase: bool = True


class KnownPhase:
    """Of one window. Parents count for more than a scaffold, and that for more than the target."""

    def __init__(self, sources: Sources, contig: str) -> None:
        self._sources, self._contig = sources, contig
        self._by_parents, self._by_scaffold, self._by_target = [NO_SETS], [NO_SETS], [NO_SETS]

    def add(self, batch: Genotypes, marker_map: MarkerMap, first_marker: int) -> None:
        if self._sources.pedigree:
            calls, known = self._sources.pedigree.phase(batch.calls)
            self._by_parents.append(known_phase(marker_map, calls, known, np.array(ORDERED), first_marker))
        if self._sources.scaffold:
            self._by_scaffold += self._sources.scaffold.sets(self._contig, batch, marker_map, first_marker)
        if self._sources.own_phase and (phased := _phased_heterozygotes(batch)).any():
            self._by_target.append(
                known_phase(marker_map, batch.calls, phased, _labels(batch, _OF_TARGET), first_marker)
            )

    def counts(self, first_marker: int, end_marker: int) -> dict[str, int]:
        sources = {"parents": self._by_parents, "scaffold": self._by_scaffold, "target": self._by_target}
        return {
            f"heterozygotes_with_phase_from_{name}": sum(
                int(np.count_nonzero((first_marker <= part.markers) & (part.markers < end_marker))) for part in parts
            )
            for name, parts in sources.items()
        }

    def sets(self) -> PhaseSets:
        given = PhaseSets.join(self._by_parents).over(PhaseSets.join(self._by_scaffold), _OF_SCAFFOLD)
        return given.over(PhaseSets.join(self._by_target), _OF_TARGET)


def _phased_heterozygotes(batch: Genotypes) -> Bool:
    return np.asarray((batch.calls[:, ::2] != batch.calls[:, 1::2]) & ~batch.unphased & (batch.calls[:, 1::2] >= 0))


def _labels(batch: Genotypes, offset: int) -> Int64:
    """As VCF has it, the phased genotypes that have no PS are one set."""
    if batch.phase_sets is None:
        return np.broadcast_to(np.int64(ORDERED), batch.unphased.shape)
    return np.where(batch.phase_sets, batch.phase_sets.view(np.uint32).astype(np.int64) + offset, ORDERED)
