"""Find the target's sites among the panel's, whatever the order, strand, case or grouping of their alleles."""

from dataclasses import dataclass, field
from enum import StrEnum
from itertools import groupby, permutations
from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Int64
from csdtools.data.sites import Sites

_COMPLEMENT = {b"A": b"T", b"C": b"G", b"G": b"C", b"T": b"A"}
_SNP_ENDINGS = {  # A SNP's label ends in one of these, which maps to whether it reads the same on both strands.
    b"\t%b\t%b" % (ref, alt): _COMPLEMENT[ref] == alt for ref, alt in permutations(_COMPLEMENT, 2)
} | {b"\t0\t1": False}

type Variant = tuple[bytes, bytes]  # This is REF and one ALT.


class MatchOutcome(StrEnum):
    """What became of a target site."""

    MATCHED = "matched"
    SWAPPED = "matched_with_alleles_swapped"
    FLIPPED = "matched_on_the_other_strand"
    NO_ALT = "without_alt"
    REPEATED = "repeated"
    OTHER_ALLELES = "with_other_alleles_in_reference"
    NOT_IN_PANEL = "not_in_reference"


class SiteLink(NamedTuple):
    """A target record that observes a panel record."""

    panel_site: int
    target_site: int
    translation: tuple[
        int, ...
    ]  # It gives each of the target's alleles as the panel's, or as REF if the panel lacks it.
    alts_seen: tuple[int, ...]  # The target record says something about these ALTs of the panel.
    strand_ambiguous: bool


@dataclass
class Matches:
    fates: list[MatchOutcome]  # This has a value for each site of the target.
    links: list[SiteLink] = field(default_factory=list)
    spare_alleles: dict[int, list[int]] = field(default_factory=dict)  # The panel lacks these ALTs of linked sites.

    def telling_fates(self, target: Sites) -> list[MatchOutcome]:
        """List the outcomes, apart from those of reference blocks that start where the panel has no site."""
        return [
            fate
            for site, fate in enumerate(self.fates)
            if fate is not MatchOutcome.NOT_IN_PANEL or not is_reference_block(target, site)
        ]

    @property
    def unmatched(self) -> list[int]:
        """The target sites that go to the output as they are."""
        return [
            site
            for site, fate in enumerate(self.fates)
            if fate not in (MatchOutcome.MATCHED, MatchOutcome.SWAPPED, MatchOutcome.FLIPPED)
        ]


def match_sites(target: Sites, panel: Sites) -> Matches:
    matches = Matches([MatchOutcome.NOT_IN_PANEL] * len(target))
    starts = np.searchsorted(panel.positions, target.positions).tolist()
    ends = np.searchsorted(panel.positions, target.positions, side="right").tolist()
    for (start, end), group in groupby(range(len(target)), lambda site: (starts[site], ends[site])):
        sites = list(group)
        if end - start == len(sites) == 1 and (link := _identical_snp(target, sites[0], panel, start)):
            matches.links.append(link)
            matches.fates[sites[0]] = MatchOutcome.MATCHED
        elif start < end:
            position = _Position(panel, range(start, end))
            for site in sorted(sites, key=lambda site: has_no_alt(target.labels[site])):
                matches.fates[site] = position.link(target, site, matches)
    return matches


def has_no_alt(label: bytes) -> bool:
    return label.endswith((b"\t.", b"\t<NON_REF>", b"\t<*>"))


def is_reference_block(sites: Sites, site: int) -> bool:
    """Say whether a record is a reference block of a gVCF. An array's record with ALT=. is not one."""
    label = sites.labels[site]
    return has_no_alt(label) and (label.endswith(b">") or bool(sites.spans[site] > len(label.split(b"\t")[1])))


def _identical_snp(target: Sites, site: int, panel: Sites, panel_site: int) -> SiteLink | None:
    """This short cut serves nearly every site of a clean file."""
    ending = target.labels[site][-4:]
    if ending in _SNP_ENDINGS and panel.labels[panel_site].endswith(ending):
        return SiteLink(panel_site, site, (0, 1), (1,), _SNP_ENDINGS[ending])
    return None


def variants_of(sites: Sites, site: int) -> list[Variant]:
    """List a record's ALTs, each written as it would be in a record of its own."""
    ref, *alts = sites.alleles(site)
    return [(b"%d" % sites.spans[site], alt) if alt.startswith(b"<") else _trim(ref, alt) for alt in alts]


def _trim(ref: bytes, alt: bytes) -> Variant:
    shared = 0
    while shared + 1 < min(len(ref), len(alt)) and ref[-1 - shared] == alt[-1 - shared]:
        shared += 1
    return ref[: len(ref) - shared], alt[: len(alt) - shared]


def is_snp(variant: Variant) -> bool:
    return variant[0] in _COMPLEMENT and variant[1] in _COMPLEMENT


def exclusive_alts(sites: Sites) -> list[list[int]]:
    """Find the groups of records whose ALTs exclude each other, so that a haplotype carries at most one.

    SNPs at a position are one site, and so are its other variants. A repeat of a variant stands alone.
    """
    _, owners, sharing = np.unique(sites.positions, return_inverse=True, return_counts=True)
    groups: dict[tuple[int, ...], list[int]] = {}
    seen: set[tuple[int, Variant]] = set()
    for site in np.flatnonzero((sharing[owners] > 1) | (sites.num_alleles > 2)).tolist():
        position = int(sites.positions[site])
        variants = variants_of(sites, site)
        if variants:
            placed = {(position, variant) for variant in variants}
            key = (position, all(map(is_snp, variants)), -1 if seen.isdisjoint(placed) else site)
            groups.setdefault(key, []).append(site)
            seen |= placed
    return list(groups.values())


class _Position:
    """The panel's records at one position."""

    def __init__(self, panel: Sites, sites: range) -> None:
        self.places: dict[Variant, tuple[int, int]] = {}  # Each variant has a site and an allele.
        for site in sites:
            for allele, variant in enumerate(variants_of(panel, site), 1):
                self.places.setdefault(variant, (site, allele))
        self.snps = list(filter(is_snp, self.places))
        self.bases = {base for snp in self.snps for base in snp}
        self.unclaimed = set(self.places)

    def link(self, target: Sites, site: int, matches: Matches) -> MatchOutcome:
        alleles = target.alleles(site)
        if placeholder := len(alleles) == 2 and has_no_alt(target.labels[site]):
            del alleles[1]
        fate, variants = self._read(alleles) or (
            MatchOutcome.MATCHED,
            [None, *variants_of(target, site)][: len(alleles)],
        )
        if len(alleles) == 1:
            # Converters write ALT=. where nobody has the ALT; for one sample, that is most of an array.
            known = fate != MatchOutcome.MATCHED or alleles[0] in self.bases
            fate = MatchOutcome.NO_ALT
            seen = [snp for snp in self.snps if known and snp in self.unclaimed]
            ambiguous = _COMPLEMENT.get(alleles[0]) in self.bases
        else:
            seen = [variant for variant in variants if variant in self.unclaimed]
            ambiguous = len(alleles) == 2 and _COMPLEMENT.get(alleles[0]) == alleles[1]
            if not seen:
                return (
                    MatchOutcome.REPEATED
                    if any(variant in self.places for variant in variants)
                    else MatchOutcome.OTHER_ALLELES
                )
            if spare := [i for i, variant in enumerate(variants) if variant and variant not in self.places]:
                matches.spare_alleles[site] = spare
        self.unclaimed.difference_update(seen)
        places = [self.places.get(variant, (-1, 0)) if variant else (-1, 0) for variant in variants]
        for panel_site in sorted({self.places[variant][0] for variant in seen if variant}):
            translation = tuple(allele if home == panel_site else 0 for home, allele in places)
            alts = tuple(
                self.places[variant][1] for variant in seen if variant and self.places[variant][0] == panel_site
            )
            matches.links.append(SiteLink(panel_site, site, translation + (0,) * placeholder, alts, ambiguous))
        return fate

    def _read(self, alleles: list[bytes]) -> tuple[MatchOutcome, list[Variant | None]] | None:
        """Read a SNP whose REF is not the panel's as the panel's variants, with None standing for the panel's REF."""
        if not self.snps or alleles[0] == (ref := self.snps[0][0]):
            return None
        fate = MatchOutcome.SWAPPED
        if not self.bases.issuperset(alleles):
            fate = MatchOutcome.FLIPPED
            alleles = [_COMPLEMENT.get(allele, b"") for allele in alleles]
            if not self.bases.issuperset(alleles) or (len(alleles) > 1 and ref not in alleles):
                return None
        return fate, [None if allele == ref else (ref, allele) for allele in alleles]


def shared_variants(ours: Sites, other: Sites) -> Int64:
    """For each shared variant, give its record and allele among our sites, and then among the others.

    Where our record has no such ALT, our allele is one past its last.
    """
    shared = [
        (site, translation.index(alt) if alt in translation else len(translation), other_site, alt)
        for other_site, site, translation, alts, _ in match_sites(ours, other).links
        for alt in alts
    ]
    return np.array(shared, np.int64).reshape(-1, 4)
