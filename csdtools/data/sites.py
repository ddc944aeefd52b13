"""Sites of one contig, and the genotypes that were called at them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Self

import numpy as np

from csdtools.data.arrays import Bool, Int16, Int32, Int64


@dataclass(frozen=True)
class Sites:
    positions: Int64  # one-based and ascending, as in VCF
    spans: Int64  # bases of the genome that each covers
    num_alleles: Int16
    labels: list[bytes]  # ID, REF and ALT, joined by tabs

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, part: slice) -> Self:
        return type(self)(self.positions[part], self.spans[part], self.num_alleles[part], self.labels[part])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([np.empty(0, np.int64), *(part.positions for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.spans for part in parts)]),
            np.concatenate([np.empty(0, np.int16), *(part.num_alleles for part in parts)]),
            list(chain.from_iterable(part.labels for part in parts)),
        )

    @classmethod
    def unnamed(cls, positions: Int64, num_alleles: Int16) -> Self:
        """Make sites whose alleles are known only by their numbers, as those of plain arrays are."""
        labels = [
            b".\t0\t" + b",".join(b"%d" % alt for alt in range(1, count)) for count in range(int(num_alleles.max()) + 1)
        ]
        return cls(positions, np.ones_like(positions), num_alleles, [labels[count] for count in num_alleles.tolist()])

    def between(self, first: int, last: int) -> slice:
        """The sites from position `first` to position `last`."""
        return slice(*np.searchsorted(self.positions, [first, last + 1]).tolist())

    def alleles(self, site: int) -> list[bytes]:
        """REF and then each ALT, in upper case."""
        _, ref, alts = self.labels[site].upper().split(b"\t")
        return [ref] if alts == b"." else [ref, *alts.split(b",")]


@dataclass(frozen=True)
class Genotypes:
    sites: Sites
    filters: list[bytes]  # empty where FILTER is a dot
    calls: Int16  # [site, haplotype]; see the haplotype store
    unphased: Bool  # [site, sample]: the two alleles differ, and their order means nothing
    phase_sets: Int32 | None = None  # [site, sample]: zero where there is none
    originals: list[bytes] = field(default_factory=list)  # the records as they were read, if they were kept
    all_calls: Int16 | None = None  # and then, if samples were chosen, the calls of everyone

    def __getitem__(self, part: slice) -> Self:
        sets = None if self.phase_sets is None else self.phase_sets[part]
        everyone = None if self.all_calls is None else self.all_calls[part]
        columns = self.sites[part], self.filters[part], self.calls[part], self.unphased[part]
        return type(self)(*columns, sets, self.originals[part], everyone)

    @classmethod
    def join(cls, parts: Sequence[Self], samples: int) -> Self:
        """Without their phase sets and originals."""
        return cls(
            Sites.join([part.sites for part in parts]),
            list(chain.from_iterable(part.filters for part in parts)),
            np.concatenate([np.empty((0, 2 * samples), np.int16), *(part.calls for part in parts)]),
            np.concatenate([np.empty((0, samples), bool), *(part.unphased for part in parts)]),
        )

    def unphased_heterozygotes(self) -> Bool:
        """[site, sample]: unphased, with both alleles called."""
        if not self.unphased.any():
            return self.unphased
        return self.unphased & (self.calls[:, ::2] >= 0) & (self.calls[:, 1::2] >= 0)
