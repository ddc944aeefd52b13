"""The target's calls, written in the panel's alleles."""

from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from csdtools.data.arrays import Bool, Int16, Int64
from csdtools.data.haplotypes import ABSENT, MISSING
from csdtools.data.sites import Genotypes, Sites
from csdtools.qc.matching import Matches, MatchOutcome, SiteLink
from csdtools.qc.spelling import info_of_alts, is_reference_block

_CALLS_TO_SETTLE_STRAND = 3


@dataclass(frozen=True)
class HarmonisedCalls:
    typed_sites: Int64  # The target has these sites of the panel. They ascend.
    typed_origins: Int64  # Each of them came from this site of the target.
    filters: list[bytes]
    strand_ambiguous: Bool
    failed: Bool  # All the site's records fail FILTER, so its calls are missing.
    conflicts: Int64  # This many genotypes are missing because the site's records disagree.
    calls: Int16
    unphased: Bool
    # Where the target tells of only some of a site's ALTs, a haplotype with none of those is MISSING in the calls.
    ruled_out: dict[int, Bool]  # This is [ALT, haplotype], by place among the typed sites.
    extra: Genotypes  # These records of the target are written as they are.
    extra_origins: Int64

    @classmethod
    def translate(cls, target: Genotypes, panel: Sites, matches: Matches) -> Self:
        fails = target.failed()
        passed_through = set(matches.unmatched)
        groups = [list(group) for _, group in groupby(sorted(matches.links), attrgetter("panel_site"))]
        for row, links in enumerate(groups):
            if len(links) > 1:
                groups[row] = _on_known_strands(_passing(links, fails, matches.fates, passed_through), target)
        sites, origins = np.array([group[0][:2] for group in groups], np.int64).reshape(-1, 2).T
        calls = target.calls[origins]
        unphased = target.unphased[origins]
        failed = fails[origins]
        conflicts = np.zeros(len(groups), np.int64)
        ruled_out = {}
        for row, (links, count) in enumerate(zip(groups, panel.num_alleles[sites].tolist(), strict=True)):
            if failed[row]:
                calls[row] = calls[row].clip(max=MISSING)
                unphased[row] = False
            elif count == 2 and len(links) == 1 and links[0].translation == (0, 1):
                continue
            elif any(len(link.alts_seen) < count - 1 for link in links):
                ruled_out[row], conflicts[row] = _combine(target, links, count - 1, calls[row], unphased[row])
            elif len(links) > 1:
                probes = [_renumber(target.calls[link.target_site], link.translation) for link in links]
                calls[row], unphased[row], conflicts[row] = _pool(probes, target, links)
            elif links[0].translation != (0, 1):
                calls[row] = _renumber(calls[row], links[0].translation)
        filters = [target.filters[origin] for origin in origins.tolist()]
        ambiguous = np.array([any(link.strand_ambiguous for link in group) for group in groups], bool) & ~failed
        extra = _extra(target, passed_through, matches.spare_alleles)
        return cls(sites, origins, filters, ambiguous, failed, conflicts, calls, unphased, ruled_out, *extra)

    def evidence(self, panel: Sites) -> tuple[Int64, TypedSites]:
        """Return the typed sites that can be trusted, and what they show."""
        trusted = np.flatnonzero(~self.strand_ambiguous & ~self.failed)
        sites = self.typed_sites[trusted]
        calls = self.calls[trusted]
        for row in np.flatnonzero(self.unphased.any(axis=1)[trusted]).tolist():
            calls[row].reshape(-1, 2)[self.unphased[trusted[row]]] = MISSING  # ./1 does not say which haplotype has it.
        ruled_out = {i: self.ruled_out[row] for i, row in enumerate(trusted.tolist()) if row in self.ruled_out}
        return sites, TypedSites(panel.positions[sites], panel.num_alleles[sites], calls, ruled_out)


def _passing(links: list[SiteLink], fails: Bool, fates: list[MatchOutcome], passed_through: set[int]) -> list[SiteLink]:
    """Leave out a site's records that fail FILTER, unless all do. The first that stays gives its ID and FILTER."""
    links = sorted(links, key=lambda link: link.target_site in passed_through)
    chosen = [link for link in links if not fails[link.target_site]] or links
    if chosen[0] is not links[0] and fates[chosen[0].target_site] is MatchOutcome.POOLED:
        passed_through.discard(chosen[0].target_site)
        passed_through.add(links[0].target_site)
    return chosen


def _on_known_strands(links: list[SiteLink], target: Genotypes) -> list[SiteLink]:
    """A probe whose strand is in doubt takes it from a surer probe of the same SNP, or else gives way to that one."""

    def genotypes(link: SiteLink) -> Int16:
        return np.sort(_renumber(target.calls[link.target_site], link.translation).reshape(-1, 2))

    sure = {link.alts_seen: link for link in links if not link.strand_ambiguous}
    kept = []
    for link in links:
        if link.strand_ambiguous and (guide := sure.get(link.alts_seen)):
            known = genotypes(guide)
            readings = link, link.on_other_strand()
            fits = [np.sum((genotypes(reading) == known).all(axis=1) & (known[:, 1] >= 0)) for reading in readings]
            if abs(fits[0] - fits[1]) >= _CALLS_TO_SETTLE_STRAND:
                kept.append(readings[int(np.argmax(fits))]._replace(strand_ambiguous=False))
        else:
            kept.append(link)
    return kept


def _renumber(calls: Int16, translation: tuple[int, ...]) -> Int16:
    return np.array([*translation, ABSENT, MISSING], np.int16)[calls]


def _pool(probes: list[Int16], target: Genotypes, links: list[SiteLink]) -> tuple[Int16, Bool, int]:
    return pool_probes(np.array(probes), target.unphased[[link.target_site for link in links]])


def pool_probes[Allele: np.signedinteger](probes: NDArray[Allele], unphased: Bool) -> tuple[NDArray[Allele], Bool, int]:
    """Pool the calls of records of one variant. Return them, which are unphased, and the number that conflict.

    A sample takes its fullest call. Records that differ only in phase do not conflict.
    """
    pairs = probes.reshape(len(probes), -1, 2)
    best = np.argmax(2 * np.count_nonzero(pairs >= 0, axis=2) + ~unphased, axis=0)
    samples = np.arange(len(best))
    chosen = pairs[best, samples]
    same = pairs[..., :, None] == chosen[:, None, :]
    has_other_allele = ((pairs >= 0) & ~same.any(axis=3)).any(axis=2)
    lacks_allele = ((chosen >= 0) & ~same.any(axis=2)).any(axis=2) & (pairs != MISSING).all(axis=2)
    conflicts = (has_other_allele | lacks_allele).any(axis=0)
    chosen[conflicts] = chosen[conflicts].clip(max=MISSING)
    return chosen.ravel(), unphased[best, samples] & ~conflicts, int(conflicts.sum())


def _combine(target: Genotypes, links: list[SiteLink], alts: int, calls: Int16, unphased: Bool) -> tuple[Bool, int]:
    """Fill one site's calls from records that each tell of some of its ALTs.

    Return the ALTs that are ruled out, and the number of genotypes that conflict.
    """
    ruled_out = np.zeros((alts, len(calls)), bool)
    calls[calls >= 0] = MISSING
    unphased[:] = False
    all_conflicts = 0
    for alt in dict.fromkeys(alt for link in links for alt in link.alts_seen):
        telling = [link for link in links if alt in link.alts_seen]
        probes = [
            _renumber(target.calls[link.target_site], tuple(alt * (allele == alt) for allele in link.translation))
            for link in telling
        ]
        more, loose, conflicts = _pool(probes, target, telling)
        all_conflicts += conflicts
        ruled_out[alt - 1] = (more == 0) & ~np.repeat(loose, 2)
        # Records that were phased apart can put two ALTs on one haplotype; the genotype is still both of them.
        clashes = np.flatnonzero((calls > 0) & (more > 0))
        np.copyto(calls, more, where=(more > 0) & (calls < 0))
        movable = clashes[calls[clashes ^ 1] == MISSING]
        calls[movable ^ 1] = more[movable]
        unphased |= loose
    calls[(calls == MISSING) & ruled_out.all(axis=0)] = 0
    unphased &= (calls[::2] < 0) != (calls[1::2] < 0)
    return ruled_out & (calls < 0), all_conflicts


def _extra(target: Genotypes, passed_through: set[int], spare_alleles: dict[int, list[int]]) -> tuple[Genotypes, Int64]:
    """Gather the records to pass through, and a new record for any ALTs of a matched one that the panel lacks."""
    carried = {
        site: kept
        for site, spare in spare_alleles.items()
        if site not in passed_through and (kept := [allele for allele in spare if allele in target.calls[site]])
    }
    whole = [site for site in passed_through if not is_reference_block(target.sites, site)]
    origins = np.array(sorted([*whole, *carried]), np.int64)
    extra = replace(target[origins], phase_sets=None, originals=[], all_calls=None)
    sites = extra.sites
    for site, kept in carried.items():
        row = int(np.searchsorted(origins, site))
        name, ref, alts = sites.labels[row].split(b"\t")
        sites.labels[row] = b"\t".join([name, ref, b",".join(alts.split(b",")[allele - 1] for allele in kept)])
        if sites.info:
            sites.info[row] = info_of_alts(target.sites, site, kept)
        alleles = range(sites.num_alleles[row])
        extra.calls[row] = _renumber(extra.calls[row], tuple(kept.index(i) + 1 if i in kept else 0 for i in alleles))
        sites.num_alleles[row] = len(kept) + 1
    return extra, origins


class TypedSites(NamedTuple):
    """The sites that give evidence."""

    positions: Int64
    num_alleles: Int16
    calls: Int16  # These are in the panel's alleles.
    ruled_out: dict[int, Bool]  # At some sites, [ALT, haplotype] is known not to be carried although it has no call.
