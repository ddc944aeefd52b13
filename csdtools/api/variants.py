"""Genotypes with their sites and samples, as the functions of the API take them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csdtools.api.checks import as_alleles, as_genotypes, as_haplotypes, as_positions
from csdtools.data.arrays import Bool, Int16, Int64
from csdtools.data.contigs import ContigNames, name_some
from csdtools.data.haplotypes import ABSENT
from csdtools.data.read_bases import BaseSource
from csdtools.data.sites import Genotypes, Sites
from csdtools.qc.intake import UNNAMED_CONTIG, ArrayGenotypes
from csdtools.qc.likelihoods import sure_calls

MOST_ARRAY_ALLELES = 127  # Arrays may have this many alleles at a site.


class Variants:
    """The genotypes of some samples. `read_vcf` gives these, and they can also be made from arrays.

    `calls` is either [site, haplotype], in which neighbouring haplotypes make a sample, or [site, sample, 2]. Alleles
    are numbered from 0, and -1 is missing. In genotypes, -2 marks the absent second allele of a haploid call.
    Haplotypes are always phased, and genotypes only if `phased` says so.

    If the variants were read from shallow reads, their doubtful calls show as missing.
    """

    bases: BaseSource | None = None  # These are the reads, if the variants came from alignments.

    def __init__(
        self,
        calls: ArrayLike,
        positions: ArrayLike,
        *,
        phased: bool = False,
        chromosome: str = UNNAMED_CONTIG,
        samples: Sequence[str] | None = None,
    ) -> None:
        places = as_positions(positions)
        given = as_alleles(calls)
        if given.ndim == 3:
            is_absent = (given == ABSENT) & (np.arange(given.shape[2]) == 1)
            haplotypes = as_genotypes(np.where(is_absent, 0, given), len(places), MOST_ARRAY_ALLELES)
            haplotypes[is_absent.reshape(haplotypes.shape)] = ABSENT
        else:
            haplotypes = as_haplotypes(given, "haplotypes", len(places), MOST_ARRAY_ALLELES)
        sites = Sites.unnamed(places, haplotypes.max(axis=1).clip(1).astype(np.int16) + np.int16(1))
        source = ArrayGenotypes.of_haplotypes("the genotypes", sites, haplotypes, phased or given.ndim == 2)
        names = source.samples if samples is None else [str(name) for name in samples]
        if not len(set(names)) == len(names) == len(source.samples):
            raise ValueError(f"samples must be {len(source.samples):,} different names")
        self.source = replace(source, samples=names, contigs={chromosome: source.contigs[UNNAMED_CONTIG]})

    @classmethod
    def of(cls, source: ArrayGenotypes, bases: BaseSource | None = None) -> Self:
        variants = cls.__new__(cls)
        variants.source = source
        variants.bases = bases
        return variants

    def __len__(self) -> int:
        return len(self._whole.sites)

    def __repr__(self) -> str:
        return f"<Variants: {len(self):,} sites on {name_some(self.source.contigs)}, {len(self.samples):,} samples>"

    def on(self, chromosome: str) -> Self:
        """Return the variants of one chromosome."""
        if not (name := ContigNames(self.source.contigs).find(chromosome)):
            raise ValueError(f"there is no chromosome {chromosome}, only {name_some(self.source.contigs)}")
        return self.of(replace(self.source, contigs={name: self.source.contigs[name]}), self.bases)

    @property
    def samples(self) -> list[str]:
        return self.source.samples

    @property
    def chromosomes(self) -> NDArray[np.str_]:
        """The chromosome of each site."""
        return np.repeat(list(self.source.contigs), [len(part.sites) for part in self.source.contigs.values()])

    @property
    def positions(self) -> Int64:
        return self._whole.sites.positions

    @property
    def ids(self) -> list[str]:
        return [label.partition(b"\t")[0].decode(errors="replace") for label in self._whole.sites.labels]

    @property
    def alleles(self) -> list[tuple[str, ...]]:
        """REF and then each ALT, for each site."""
        sites = self._whole.sites
        return [tuple(allele.decode(errors="replace") for allele in sites.alleles(site)) for site in range(len(sites))]

    @property
    def genotypes(self) -> Int16:
        """The calls as [site, sample, 2]."""
        return self.haplotypes.reshape(len(self), -1, 2)

    @property
    def haplotypes(self) -> Int16:
        """The calls as [site, haplotype], with two columns for each sample."""
        return self._whole.calls

    @property
    def phased(self) -> Bool:
        """[site, sample] is false where the two alleles differ and their order is not known."""
        return ~self._whole.unphased

    @cached_property
    def _whole(self) -> Genotypes:
        whole = Genotypes.join(list(self.source.contigs.values()), len(self.samples))
        return whole if whole.likelihoods is None else sure_calls(whole, np.zeros(len(self.samples), bool))


def as_variants(given: Variants | ArrayLike, positions: ArrayLike | None) -> Variants:
    if isinstance(given, Variants) != (positions is None):
        raise ValueError("give either Variants, or an array together with its positions")
    return given if isinstance(given, Variants) else Variants(given, positions)  # type: ignore[arg-type]
