"""The variants that a record stands for, whatever the padding or the grouping of its alleles."""

from typing import NamedTuple

from csdtools.data.sites import Sites

COMPLEMENT = {b"A": b"T", b"C": b"G", b"G": b"C", b"T": b"A"}
_BASES = b"ACGTN"


class Variant(NamedTuple):
    """REF and one ALT, without the bases that they share. An insertion or a deletion therefore has an empty allele."""

    position: int
    ref: bytes  # For a symbolic ALT this is the record's span, in digits.
    alt: bytes

    @property
    def is_snp(self) -> bool:
        return self.ref in COMPLEMENT and self.alt in COMPLEMENT

    @property
    def is_indel(self) -> bool:
        return not (self.ref and self.alt)

    @property
    def is_symbolic(self) -> bool:
        return self.alt.startswith(b"<")


def variants_in(sites: Sites, site: int) -> list[Variant]:
    """List the variant of each of a record's ALTs."""
    position = int(sites.positions[site])
    ref, *alts = sites.alleles(site)
    return [
        Variant(position, b"%d" % sites.spans[site], alt) if alt.startswith(b"<") else _trimmed(position, ref, alt)
        for alt in alts
    ]


def _trimmed(position: int, ref: bytes, alt: bytes) -> Variant:
    """The right end is trimmed first, which moves an indel as far to the left as its record allows."""
    if ref == alt or (ref + alt).strip(_BASES):
        return Variant(position, ref, alt)
    shortest = min(len(ref), len(alt))
    right = 0
    while right < shortest and ref[-1 - right] == alt[-1 - right]:
        right += 1
    left = 0
    while left + right < shortest and ref[left] == alt[left]:
        left += 1
    return Variant(position + left, ref[left : len(ref) - right], alt[left : len(alt) - right])


def alt_length(sites: Sites, site: int, allele: int) -> bytes:
    """Return the SVLEN of an ALT, or nothing. Its sign is left out, since versions of VCF differ on it."""
    fields = (field.removeprefix(b"SVLEN=") for field in _info_fields(sites, site) if field.startswith(b"SVLEN="))
    lengths = next(fields, b"").split(b",")
    return lengths[min(allele, len(lengths)) - 1].lstrip(b"-.")


def has_provisional_ref(sites: Sites, site: int) -> bool:
    """PLINK sets INFO/PR where it could only guess which allele is REF."""
    return b"PR" in _info_fields(sites, site)


def _info_fields(sites: Sites, site: int) -> list[bytes]:
    return sites.info[site].split(b";") if sites.info else []


def info_of_alts(sites: Sites, site: int, alleles: list[int]) -> bytes:
    """Return the INFO that a record would have with only some of its ALTs."""
    fields = _info_fields(sites, site)
    for number, field in enumerate(fields):
        lengths = field.removeprefix(b"SVLEN=").split(b",")
        if field.startswith(b"SVLEN=") and len(lengths) == sites.num_alleles[site] - 1:
            fields[number] = b"SVLEN=" + b",".join(lengths[allele - 1] for allele in alleles)
    return b";".join(fields)


def ids_of(sites: Sites, site: int) -> set[bytes]:
    return set(sites.labels[site].partition(b"\t")[0].split(b";")) - {b"."}


def has_no_alt(label: bytes) -> bool:
    return label.endswith((b"\t.", b"\t<NON_REF>", b"\t<*>"))


def is_reference_block(sites: Sites, site: int) -> bool:
    """Say whether a record is a reference block of a gVCF. An array's record with ALT=. is not one."""
    label = sites.labels[site]
    return has_no_alt(label) and (label.endswith(b">") or bool(sites.spans[site] > len(label.split(b"\t")[1])))
