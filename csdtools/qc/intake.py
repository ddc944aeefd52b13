"""The checks and repairs that need only the records themselves. Every source of genotypes passes through here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.arrays import Int8
from csdtools.data.haplotypes import ABSENT
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import LAST_POSITION

CALLS_PER_BATCH = 2**20  # A batch of this size stays in the cache between reading and packing.
UNNAMED_CONTIG = "1"

type Batches = Iterator[tuple[str, Genotypes]]  # Each batch comes with the name of its contig.


class GenotypeSource(Protocol):
    """A file, or arrays."""

    @property
    def name(self) -> str: ...

    @property
    def samples(self) -> list[str]: ...

    def batches(self, threads: int = 1) -> Batches:
        """Yield all the records, after they have passed through `checked`."""


def checked(name: str, batches: Iterable[tuple[str, Genotypes]]) -> Batches:
    """Pass on the batches of the source with this name, and refuse any that are out of order."""
    seen: set[str] = set()
    current = None
    last_position = 0
    for contig, batch in batches:
        if contig != current:
            if contig in seen:
                place = f"{contig}:{batch.sites.positions[0]}"
                raise _unsorted(name, f"{place} follows {current}, after other records of {contig}")
            seen.add(contig)
            current = contig
            last_position = 0
        positions = np.append(last_position, batch.sites.positions)
        for fall in np.flatnonzero(np.diff(positions) < 0)[:1]:
            raise _unsorted(name, f"{contig}:{positions[fall + 1]} follows {contig}:{positions[fall]}")
        last_position = int(positions[-1])
        if last_position > LAST_POSITION:
            raise InputError(f"{name}: {contig}:{last_position} is beyond position {LAST_POSITION:,}; split the contig")
        yield contig, batch


def _unsorted(name: str, place: str) -> InputError:
    return InputError(f"{name} is not sorted: {place}; sort it with bcftools sort")


@dataclass(frozen=True)
class ArrayGenotypes:
    """Genotypes that are in memory, by contig. Their calls may be of any integer type."""

    name: str
    samples: list[str]
    contigs: dict[str, Genotypes]

    @classmethod
    def of_haplotypes(cls, name: str, sites: Sites, haplotypes: Int8, is_phased: bool) -> Self:
        """Neighbouring columns of [site, haplotype] make a sample, and an odd one at the end is haploid."""
        calls = np.pad(haplotypes, ((0, 0), (0, haplotypes.shape[1] % 2)), constant_values=ABSENT).astype(np.int16)
        unphased = (calls[:, ::2] != calls[:, 1::2]) & (calls[:, 1::2] != ABSENT) & (not is_phased)
        samples = [str(sample) for sample in range(unphased.shape[1])]
        return cls(name, samples, {UNNAMED_CONTIG: Genotypes(sites, [b""] * len(sites), calls, unphased)})

    def batches(self, threads: int = 1) -> Batches:
        return checked(self.name, self._copies())

    def _copies(self) -> Batches:
        """Repairs are made in place, and must not reach the caller's arrays."""
        step = max(CALLS_PER_BATCH // (2 * len(self.samples)), 1)
        for contig, genotypes in self.contigs.items():
            for start in range(0, len(genotypes.sites), step):
                batch = genotypes[start : start + step]
                yield contig, replace(batch, calls=batch.calls.astype(np.int16), unphased=batch.unphased.copy())
