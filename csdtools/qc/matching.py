"""Find the target's sites among the panel's, whatever the order, strand, case, padding or grouping of their alleles."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import permutations
from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Int64
from csdtools.data.sites import Sites
from csdtools.qc.spelling import (
    COMPLEMENT,
    Variant,
    alt_length,
    has_no_alt,
    has_provisional_ref,
    ids_of,
    is_reference_block,
    variants_in,
)

_SNP_ENDINGS = {  # A SNP's label ends in one of these, which maps to whether it reads the same on both strands.
    b"\t%b\t%b" % (ref, alt): COMPLEMENT[ref] == alt for ref, alt in permutations(COMPLEMENT, 2)
} | {b"\t0\t1": False}
MOST_PADDING = 200  # Two spellings of one variant are looked for within this many bases of each other.


class MatchOutcome(StrEnum):
    """What became of a target site."""

    MATCHED = "matched"
    SWAPPED = "matched_with_alleles_swapped"
    FLIPPED = "matched_on_the_other_strand"
    RESPELT = "matched_with_another_spelling"
    NO_ALT = "without_alt"
    POOLED = "pooled"  # Another record has the same variant, and the calls of both are used.
    OTHER_ALLELES = "with_other_alleles_in_reference"
    NOT_IN_PANEL = "not_in_reference"


_WRITTEN_AS_IN_PANEL = {MatchOutcome.MATCHED, MatchOutcome.SWAPPED, MatchOutcome.FLIPPED, MatchOutcome.RESPELT}


class SiteLink(NamedTuple):
    """A target record that observes a panel record. Several records may observe the same ALT."""

    panel_site: int
    target_site: int
    translation: tuple[int, ...]  # This is each of the target's alleles as the panel's, or REF if the panel lacks it.
    alts_seen: tuple[int, ...]  # The target record says something about these ALTs of the panel.
    strand_ambiguous: bool

    def on_other_strand(self) -> SiteLink:
        """Read an A/T or C/G SNP the other way round."""
        return self._replace(translation=tuple(0 if allele else self.alts_seen[0] for allele in self.translation))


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
        return [site for site, fate in enumerate(self.fates) if fate not in _WRITTEN_AS_IN_PANEL]


def match_sites(target: Sites, panel: Sites) -> Matches:
    matches = Matches([MatchOutcome.NOT_IN_PANEL] * len(target))
    starts = np.searchsorted(panel.positions, target.positions)
    is_alone = np.searchsorted(panel.positions, target.positions, side="right") - starts == 1
    is_alone &= np.diff(target.positions, prepend=-1) > 0
    is_alone &= np.diff(target.positions, append=-1) != 0
    is_left = np.ones(len(target), bool)
    for site, panel_site in zip(np.flatnonzero(is_alone).tolist(), starts[is_alone].tolist(), strict=True):
        ending = target.labels[site][-4:]  # This short cut serves nearly every site of a clean file.
        if ending in _SNP_ENDINGS and panel.labels[panel_site].endswith(ending):
            matches.links.append(SiteLink(panel_site, site, (0, 1), (1,), _SNP_ENDINGS[ending]))
            matches.fates[site] = MatchOutcome.MATCHED
            is_left[site] = False
    if is_left.any():
        _Matcher(target, panel, matches).link_all(np.flatnonzero(is_left))
    return matches


def variants_of(sites: Sites, site: int) -> list[tuple[bytes, bytes]]:
    """List a record's ALTs as pairs of texts that tell the variants of one position apart."""
    return [
        (
            b"%d %b %b" % (variant.position, variant.ref, alt_length(sites, site, allele) * variant.is_symbolic),
            variant.alt,
        )
        for allele, variant in enumerate(variants_in(sites, site), 1)
    ]


class _Place(NamedTuple):
    """An ALT of the panel."""

    site: int
    allele: int


type _Nearby = dict[Variant, list[_Place]]
type _Reading = tuple[MatchOutcome, list[Variant | None]]  # It has each allele's variant, or None for the panel's REF.


class _Matcher:
    """Links the records that the short cut leaves."""

    def __init__(self, target: Sites, panel: Sites, matches: Matches) -> None:
        self._target = target
        self._panel = panel
        self._matches = matches
        self._claimed = {(link.panel_site, 1) for link in matches.links}

    def link_all(self, sites: Int64) -> None:
        """Compare each record with those of the panel that overlap or touch it."""
        panel_ends = np.maximum.accumulate(self._panel.positions + self._panel.spans.clip(1, MOST_PADDING))
        positions = self._target.positions[sites]
        starts = np.searchsorted(panel_ends, positions)
        ends = np.searchsorted(
            self._panel.positions, positions + self._target.spans[sites].clip(1, MOST_PADDING), "right"
        )
        records = np.column_stack([sites, starts, ends])[starts < ends].tolist()
        for site, start, end in sorted(records, key=lambda record: has_no_alt(self._target.labels[record[0]])):
            nearby: _Nearby = defaultdict(list)
            for panel_site in range(start, end):
                for allele, variant in enumerate(variants_in(self._panel, panel_site), 1):
                    nearby[variant].append(_Place(panel_site, allele))
            position = int(self._target.positions[site])
            is_occupied = position in self._panel.positions[start:end]
            if has_no_alt(self._target.labels[site]):
                fate = self._link_without_alt(site, nearby) or (MatchOutcome.NO_ALT if is_occupied else None)
            else:
                fate = self._link(site, nearby) or (MatchOutcome.OTHER_ALLELES if is_occupied else None)
            self._matches.fates[site] = fate or MatchOutcome.NOT_IN_PANEL

    def _link_without_alt(self, site: int, nearby: _Nearby) -> MatchOutcome | None:
        """Converters write ALT=. where nobody has the ALT; for one sample, that is most of an array."""
        base, *placeholders = self._target.alleles(site)
        snps = _snps_at(int(self._target.positions[site]), nearby)
        reading = _read_snp([base], snps)
        seen = [nearby[snp][0] for snp in snps]
        if is_reference_block(self._target, site):
            seen = [place for place in seen if place not in self._claimed]
        if not reading or not seen:
            return None
        places = [nearby[variant][0] if variant else None for variant in reading[1]]
        is_ambiguous = any(COMPLEMENT[base] in snp[1:] for snp in snps)
        self._add_links(site, places + [None] * len(placeholders), seen, is_ambiguous)
        return MatchOutcome.NO_ALT

    def _link(self, site: int, nearby: _Nearby) -> MatchOutcome | None:
        alleles = self._target.alleles(site)
        written = variants_in(self._target, site)
        position = int(self._target.positions[site])
        is_padded = len(written) == 1 and min(map(len, alleles)) > 1 and len(written[0].ref) < len(alleles[0])
        if is_padded and written[0].is_snp:
            position = written[0].position
            alleles = [written[0].ref, written[0].alt]
        fate, variants = (
            _read_snp(alleles, _snps_at(position, nearby))
            or self._read_coded_indel(site, alleles, nearby)
            or self._read_swapped(site, written, nearby)
            or (MatchOutcome.MATCHED, [None, *written])
        )
        places = [self._place(site, allele, variant, nearby) for allele, variant in enumerate(variants)]
        seen = [place for place in places if place]
        if not seen:
            return None
        if spare := [allele for allele, variant in enumerate(variants) if variant and not places[allele]]:
            self._matches.spare_alleles[site] = spare
        if self._claimed.issuperset(seen):
            fate = MatchOutcome.POOLED
            self._matches.spare_alleles.pop(site, None)  # The whole record is passed through.
        elif fate is MatchOutcome.MATCHED and (is_padded or self._panel.positions[seen[0].site] != position):
            is_as_in_panel = self._panel.alleles(seen[0].site) == self._target.alleles(site)
            fate = fate if is_as_in_panel else MatchOutcome.RESPELT
        self._add_links(site, places, seen, len(alleles) == 2 and COMPLEMENT.get(alleles[0]) == alleles[1])
        return fate

    def _place(self, site: int, allele: int, variant: Variant | None, nearby: _Nearby) -> _Place | None:
        """Find a variant in the panel. Among several that are spelt alike, the ID decides, or else their order."""
        places = nearby.get(variant, []) if variant else []
        if variant and variant.is_symbolic:
            length = alt_length(self._target, site, allele)
            lengths = {place: alt_length(self._panel, *place) for place in places}
            alike = [place for place in places if lengths[place] == length]
            possible = [place for place in places if not (length and lengths[place])]
            # Without SVLEN on both sides, a choice among several would be a guess.
            places = alike or (possible if len(possible) == 1 else self._named_alike(site, possible))
        if len(places) > 1:
            places = self._named_alike(site, places) or places
        return min(places, key=self._claimed.__contains__, default=None)

    def _named_alike(self, site: int, places: list[_Place]) -> list[_Place]:
        ids = ids_of(self._target, site)
        return [place for place in places if ids & ids_of(self._panel, place.site)]

    def _read_swapped(self, site: int, written: list[Variant], nearby: _Nearby) -> _Reading | None:
        """A deletion is not an insertion, swapped, unless the ID says so or one of the files doubts its REF."""
        if len(written) > 1 or written[0].is_snp:
            return None
        position, ref, alt = written[0]
        swapped = Variant(position, alt, ref)
        as_written = nearby.get(written[0], [])
        as_swapped = nearby.get(swapped, [])
        if not as_swapped or self._named_alike(site, as_written):
            return None
        is_provisional = has_provisional_ref(self._target, site) or has_provisional_ref(self._panel, as_swapped[0].site)
        if self._named_alike(site, as_swapped) or (is_provisional and not as_written):
            return MatchOutcome.SWAPPED, [swapped, None]
        return None

    def _read_coded_indel(self, site: int, alleles: list[bytes], nearby: _Nearby) -> _Reading | None:
        """Arrays write an indel as I and D, or as its bases and a dash. It is matched if only one can be meant."""
        codes = sorted(alleles)
        if len(codes) != 2 or not (codes == [b"D", b"I"] or codes[0] == b"-"):
            return None
        indels = [indel for indel in nearby if indel.is_indel and codes[1] in (b"I", indel.ref + indel.alt)]
        position = self._target.positions[site]
        named = [indel for indel in indels if self._named_alike(site, nearby[indel])]
        indels = named or [indel for indel in indels if position <= indel.position <= position + 1]
        if len(indels) != 1:
            return None
        alt_code = codes[1] if indels[0].alt else codes[0]
        return MatchOutcome.RESPELT, [indels[0] if allele == alt_code else None for allele in alleles]

    def _add_links(self, site: int, places: list[_Place | None], seen: list[_Place], is_ambiguous: bool) -> None:
        """`places` has each allele's place in the panel, and the record tells of the places that are `seen`."""
        self._claimed.update(seen)
        for panel_site in sorted({place.site for place in seen}):
            translation = tuple(place.allele if place and place.site == panel_site else 0 for place in places)
            alts = tuple(dict.fromkeys(place.allele for place in seen if place.site == panel_site))
            self._matches.links.append(SiteLink(panel_site, site, translation, alts, is_ambiguous))


def _snps_at(position: int, nearby: _Nearby) -> list[Variant]:
    return [variant for variant in nearby if variant.position == position and variant.is_snp]


def _read_snp(alleles: list[bytes], snps: list[Variant]) -> _Reading | None:
    """Read single bases as the panel's SNPs at their position. Alleles that are plain as they are written are left."""
    if not snps:
        return None
    position, ref, _ = snps[0]
    if alleles[0] == ref:
        return (MatchOutcome.MATCHED, [None]) if len(alleles) == 1 else None
    bases = {ref, *(snp.alt for snp in snps if snp.ref == ref)}
    fate = MatchOutcome.SWAPPED
    if not bases.issuperset(alleles):
        fate = MatchOutcome.FLIPPED
        alleles = [COMPLEMENT.get(allele, b"") for allele in alleles]
        if not bases.issuperset(alleles) or (len(alleles) > 1 and ref not in alleles):
            return None
    return fate, [None if allele == ref else Variant(position, ref, allele) for allele in alleles]


def shared_variants(ours: Sites, other: Sites) -> Int64:
    """For each shared variant, give its record and allele among our sites, and then among the others.

    Where our record has no such ALT, our allele is one past its last. Of repeated records only the first counts.
    """
    shared: dict[tuple[int, int], tuple[int, ...]] = {}
    for other_site, site, translation, alts, _ in match_sites(ours, other).links:
        for alt in alts:
            shared.setdefault(
                (other_site, alt), (site, translation.index(alt) if alt in translation else len(translation))
            )
    return np.array(sorted((*here, *there) for there, here in shared.items()), np.int64).reshape(-1, 4)
