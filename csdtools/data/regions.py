"""Regions as bcftools writes them: chr, chr:pos, chr:start-end or chr:start-, separated by commas."""

import re
from collections.abc import Collection
from fractions import Fraction
from typing import Self

import numpy as np

from csdtools.base.errors import InputError, UsageError
from csdtools.data.arrays import Int64
from csdtools.data.contigs import ContigNames, name_some
from csdtools.data.spans import LAST_POSITION, WHOLE_CONTIG, Span, merge

_NUMBER = r"(?:\d+(?:\.\d*)?(?:[eE]\+?\d{1,2})?[kKmMgG]?)"
_SPAN = re.compile(rf"(.+):({_NUMBER})(-({_NUMBER})?)?")
_POWERS = {"k": 3, "m": 6, "g": 9}


def _bases(number: str) -> Fraction:
    """Read a position such as 1e5, 100k or 1.5M."""
    return Fraction(number.rstrip("kKmMgG")) * Fraction(10 ** _POWERS.get(number[-1].lower(), 0))


class Regions:
    """The parts of the genome that were asked for. Without any text, that is all of it."""

    def __init__(self, text: str | None) -> None:
        self.text = text
        self._spans: dict[str, list[Span]] = {}
        self._unreadable: dict[str, str] = {}  # These are faults only if their contig turns out to exist.
        # Genome browsers group digits with commas, which would otherwise start a new region.
        listed = re.sub(r"(?<=[:-])\d{1,3}(,\d{3})+(?![\w:.])", lambda found: found[0].replace(",", ""), text or "")
        self.parts = [region.strip() for region in listed.split(",")]
        for region in self.parts:
            self._spans.setdefault(region, []).append(WHOLE_CONTIG)  # The name of a contig may itself hold a colon.
            found = _SPAN.fullmatch(region)
            numbers = [_bases(number) for number in found.group(2, 4) if number] if found else []
            if found and not any(number % 1 for number in numbers):
                first = int(numbers[0])
                last = LAST_POSITION if found[3] == "-" else int(numbers[-1])
                if last < first:
                    raise UsageError(f"the region {region} ends before it starts; write it as chr:start-end")
                self._spans.setdefault(found[1], []).append(Span(min(first, LAST_POSITION), min(last, LAST_POSITION)))
            elif ":" in region:
                self._unreadable[region.rpartition(":")[0]] = region
        self._names = ContigNames([*self._spans, *self._unreadable])

    @classmethod
    def of(cls, name: str, spans: dict[str, list[Span]]) -> Self:
        """Take the regions of a file, to which messages refer by its name."""
        regions = cls(None)
        regions.text = name
        regions.parts = list(spans)
        regions._spans = {contig: merge(listed) for contig, listed in spans.items()}
        regions._names = ContigNames(spans)
        return regions

    def lacking(self, positions: dict[str, Int64], names: ContigNames) -> list[str]:
        """List the parts of the request in which a file, with these positions by contig, has no record."""

        def has_records(part: str) -> bool:
            name = part if names.find(part) else part.rpartition(":")[0]
            wanted = self if name == part else Regions(part)
            return any(
                np.diff(np.searchsorted(positions[contig], [first, last + 1]))[0]
                for contig in positions.keys() & names.spellings(name)
                for first, last in wanted.on(contig, names)
            )

        return [part for part in self.parts if part and not has_records(part)]

    def on(self, contig: str, siblings: ContigNames | None = None) -> list[Span]:
        """List the spans on one contig in order, with those that overlap merged."""
        if self.text is None:
            return [WHOLE_CONTIG]
        names = self._names.spellings(contig, siblings)
        if bad := [self._unreadable[name] for name in names if name in self._unreadable]:
            raise UsageError(f"the region {bad[0]} cannot be read; write it as chr:start-end, in whole bases")
        return merge(span for name in names for span in self._spans[name])

    def nothing_found(self, file: str, contigs: Collection[str]) -> InputError:
        where = f" in {self.text}; its chromosomes are {name_some(contigs)}" if self.text else ""
        return InputError(f"{file} has no records{where}")
