"""Turn records into the sites of a tree sequence, which has one site at each position."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Bool, Int16
from csdtools.data.haplotypes import MISSING
from csdtools.data.sites import Genotypes
from csdtools.qc.spelling import has_no_alt


class CalledSite(NamedTuple):
    position: int
    names: list[str]  # These are the IDs of its records.
    alleles: list[str]  # REF comes first.
    calls: Int16  # Each haplotype has the number of an allele, or MISSING.
    listed: list[int] | None = None  # If it has several records, these number REF and then each record's ALTs.

    def allele_listed_as(self, number: int) -> int:
        """Turn the number of an allele in the site's records into its number in `alleles`, or MISSING."""
        numbers = self.listed or range(len(self.alleles))
        return numbers[number] if 0 <= number < len(numbers) else MISSING


def called_sites(batches: Iterable[Genotypes]) -> Iterator[CalledSite]:
    for _, group in groupby(_records(batches), attrgetter("position")):
        first, *others = group
        yield _joined([first, *others]) if others else first


def _records(batches: Iterable[Genotypes]) -> Iterator[CalledSite]:
    for batch in batches:
        rows = zip(batch.sites.positions.tolist(), batch.sites.labels, batch.calls.clip(MISSING), strict=True)
        for position, label, calls in rows:
            if not has_no_alt(label):
                name, ref, alts = label.decode(errors="replace").split("\t")
                alleles = [allele if "<" in allele else allele.upper() for allele in (ref, *alts.split(","))]
                yield CalledSite(position, [name] * (name != "."), alleles, calls)


def _joined(records: list[CalledSite]) -> CalledSite:
    """Pad the alleles to the longest REF, as bcftools does. A haplotype has the first ALT that it is called with.

    Otherwise it has REF, if each ALT has some record that calls the haplotype.
    """
    ref = max((record.alleles[0] for record in records), key=len)
    numbers = {ref: 0}
    calls = np.zeros_like(records[0].calls)
    listed = [0]
    unknown: dict[int, Bool] = {}
    for record in records:
        padding = ref[len(record.alleles[0]) :]
        alts = [alt + padding * alt.isalpha() for alt in record.alleles[1:]]
        codes = [numbers.setdefault(alt, len(numbers)) for alt in alts]
        listed += codes
        calls = np.where(calls > 0, calls, np.array([0, *codes], np.int16)[record.calls.clip(0)])
        for code in codes:
            unknown[code] = (record.calls == MISSING) & unknown.get(code, True)
    calls[(calls == 0) & np.any(list(unknown.values()), axis=0)] = MISSING
    names = list(dict.fromkeys(name for record in records for name in record.names))
    return CalledSite(records[0].position, names, list(numbers), calls, listed)
