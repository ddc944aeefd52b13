"""Regions as bcftools writes them: chr, chr:pos, chr:start-end or chr:start-, separated by commas."""

import re
from collections.abc import Collection

from csdtools.base.errors import InputError, UsageError
from csdtools.data.contigs import ContigNames, name_some
from csdtools.data.spans import LAST_POSITION, WHOLE_CONTIG, Span, merge

_SPAN = re.compile(r"(.+):(\d+)(-(\d*))?")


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
            if found := _SPAN.fullmatch(region):
                first = int(found[2])
                last = int(found[4]) if found[4] else LAST_POSITION if found[3] else first
                if last < first:
                    raise UsageError(f"the region {region} ends before it starts; write it as chr:start-end")
                self._spans.setdefault(found[1], []).append(Span(min(first, LAST_POSITION), min(last, LAST_POSITION)))
            elif ":" in region:
                self._unreadable[region.rpartition(":")[0]] = region
        self._names = ContigNames([*self._spans, *self._unreadable])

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
