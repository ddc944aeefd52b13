"""Calls recoded by ALT: each ALT is a marker with two alleles, and a site without an ALT has one marker too."""

from typing import NamedTuple, Protocol

import numpy as np

from csdtools.data.arrays import Int16, UInt32, offsets, pack_words, unpack_words
from csdtools.data.haplotypes import ABSENT


class HasAlleles(Protocol):
    @property
    def num_alleles(self) -> Int16: ...


class MarkerMap:
    def __init__(self, sites: HasAlleles) -> None:
        counts = np.maximum(sites.num_alleles - 1, 1)
        self.first = offsets(counts)  # This holds each site's first marker, and then the number of markers.
        self.sites = np.repeat(np.arange(len(counts)), counts)
        self.alleles = (np.arange(len(self.sites)) - self.first[self.sites] + 1).astype(np.int16)

    def __len__(self) -> int:
        return len(self.sites)

    def pack(self, calls: Int16) -> Packed:
        """Pack calls as bits. A haploid call counts as homozygous, and a half call as missing."""
        calls = calls if len(self) == len(calls) else calls[self.sites]
        first = calls[:, ::2]
        second = calls[:, 1::2]
        carries = calls == self.alleles[:, None]
        if calls.min(initial=0) >= 0:
            return Packed(pack_words(carries), pack_words(np.zeros(first.shape, bool)))
        carries[:, 1::2] |= carries[:, ::2] & (second == ABSENT)
        missing = (first < 0) | ((second < 0) & (second != ABSENT))
        return Packed(pack_words(carries & ~np.repeat(missing, 2, axis=1)), pack_words(missing))

    def unpack(self, carriers: UInt32, size: int) -> Int16:
        """Return the calls of `size` haplotypes, from their bits at each marker."""
        calls = unpack_words(carriers, size).astype(np.int16)
        if len(self) + 1 == len(self.first):
            return calls
        alleles = calls * self.alleles[:, None]
        firsts = self.first[:-1]
        return np.asarray(np.maximum.reduceat(alleles, firsts))


class Packed(NamedTuple):
    carriers: UInt32  # [marker, haplotypes' bits]
    missing: UInt32  # [marker, samples' bits]
