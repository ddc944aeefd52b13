"""The target's calls, written in the panel's alleles."""

from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from csdtools.data.arrays import Bool, Int16, Int64
from csdtools.data.haplotypes import ABSENT, MISSING
from csdtools.data.sites import Genotypes, Sites
from csdtools.qc.matching import Matches, SiteLink

_PASSING = b"", b"PASS"


@dataclass(frozen=True)
class HarmonisedCalls:
    typed_sites: Int64  # These sites of the panel were typed. They ascend.
    typed_origins: Int64  # Each of them came from this site of the target.
    filters: list[bytes]
    strand_ambiguous: Bool
    calls: Int16
    unphased: Bool
    # Where the target tells of only some of a site's ALTs, a haplotype with none of those is MISSING in the calls.
    ruled_out: dict[int, Bool]  # This is [ALT, haplotype], by place among the typed sites.
    extra: Genotypes  # Only the target has these records.
    extra_origins: Int64

    @classmethod
    def translate(cls, target: Genotypes, panel: Sites, matches: Matches) -> Self:
        groups = [list(group) for _, group in groupby(sorted(matches.links), attrgetter("panel_site"))]
        sites, origins = np.array([group[0][:2] for group in groups], np.int64).reshape(-1, 2).T
        calls = target.calls[origins]
        unphased = target.unphased[origins]
        filters = [target.filters[origin] for origin in origins]
        ruled_out = {}
        for row, (links, count) in enumerate(zip(groups, panel.num_alleles[sites].tolist(), strict=True)):
            if len(links) > 1 or len(links[0].alts_seen) < count - 1:
                ruled_out[row] = _combine(target, links, count - 1, calls[row], unphased[row])
                filters[row] = max(
                    (target.filters[link.target_site] for link in links), key=lambda f: f not in _PASSING
                )
            elif links[0].translation != (0, 1):
                calls[row] = _renumber(calls[row], links[0].translation)
        ambiguous = np.array([group[0].strand_ambiguous for group in groups], bool)
        return cls(sites, origins, filters, ambiguous, calls, unphased, ruled_out, *_extra(target, matches))

    def evidence(self, panel: Sites) -> tuple[Int64, TypedSites]:
        """Return the typed sites that can be trusted, and what they show."""
        trusted = np.flatnonzero(~self.strand_ambiguous)
        sites = self.typed_sites[trusted]
        calls = self.calls[trusted]
        calls[np.repeat(self.unphased[trusted], 2, axis=1)] = MISSING  # ./1 does not say which haplotype has it.
        ruled_out = {i: self.ruled_out[row] for i, row in enumerate(trusted.tolist()) if row in self.ruled_out}
        return sites, TypedSites(panel.positions[sites], panel.num_alleles[sites], calls, ruled_out)


def _renumber(calls: Int16, translation: tuple[int, ...]) -> Int16:
    return np.array([*translation, ABSENT, MISSING], np.int16)[calls]


def _combine(target: Genotypes, links: list[SiteLink], alts: int, calls: Int16, unphased: Bool) -> Bool:
    """Fill one site's calls from records that each tell of some of its ALTs, and return the ALTs that are ruled out."""
    ruled_out = np.zeros((alts, len(calls)), bool)
    calls[calls >= 0] = MISSING
    for link in links:
        more = _renumber(target.calls[link.target_site], link.translation)
        loose = target.unphased[link.target_site]
        ruled_out[np.array(link.alts_seen) - 1] = (more == 0) & ~np.repeat(loose, 2)
        # Records that were phased apart can put two ALTs on one haplotype; the genotype is still both of them.
        clashes = np.flatnonzero((calls > 0) & (more > 0))
        np.copyto(calls, more, where=(more > 0) & (calls < 0))
        movable = clashes[calls[clashes ^ 1] == MISSING]
        calls[movable ^ 1] = more[movable]
        unphased |= loose
    calls[(calls == MISSING) & ruled_out.all(axis=0)] = 0
    unphased &= (calls[::2] < 0) != (calls[1::2] < 0)
    return ruled_out & (calls < 0)


def _extra(target: Genotypes, matches: Matches) -> tuple[Genotypes, Int64]:
    """Gather the unmatched records, and a new record for any ALTs of a matched one that the panel lacks."""
    carried = {
        site: kept
        for site, spare in matches.spare_alleles.items()
        if (kept := [allele for allele in spare if allele in target.calls[site]])
    }
    origins = np.array(sorted([*matches.unmatched, *carried]), np.int64)
    labels = [target.sites.labels[site] for site in origins]
    counts = target.sites.num_alleles[origins]
    calls = target.calls[origins]
    for site, kept in carried.items():
        row = int(np.searchsorted(origins, site))
        name, ref, alts = labels[row].split(b"\t")
        labels[row] = b"\t".join([name, ref, b",".join(alts.split(b",")[allele - 1] for allele in kept)])
        calls[row] = _renumber(calls[row], tuple(kept.index(i) + 1 if i in kept else 0 for i in range(counts[row])))
        counts[row] = len(kept) + 1
    sites = Sites(target.sites.positions[origins], target.sites.spans[origins], counts, labels)
    return Genotypes(sites, [target.filters[site] for site in origins], calls, target.unphased[origins]), origins


class TypedSites(NamedTuple):
    """The sites that give evidence."""

    positions: Int64
    num_alleles: Int16
    calls: Int16  # These are in the panel's alleles.
    ruled_out: dict[
        int, Bool
    ]  # At some sites, [ALT, haplotype] is known not to be carried although the call is missing.
