"""Imputation from a reference panel."""

from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from csdtools.api.checks import as_alleles, as_genotypes, as_haplotypes, as_positions
from csdtools.api.study import Sexes, maps_of, running, study_of
from csdtools.api.variants import MOST_ARRAY_ALLELES, Variants
from csdtools.data.arrays import Bool, Float32, Int16, Int64, UInt8
from csdtools.data.genetic_map import GeneticMaps
from csdtools.data.haplotypes import ABSENT, MISSING
from csdtools.data.markers import MarkerMap
from csdtools.data.quality import ImputationQuality
from csdtools.data.records import CERTAIN, ImputedRecords
from csdtools.data.sites import Genotypes, Sites
from csdtools.methods.impute.reads.study import impute_reads
from csdtools.methods.impute.statistics import quality_of
from csdtools.methods.impute.study import Encode, genotypes_of, impute_study
from csdtools.methods.phase.in_place import phase_study
from csdtools.qc.intake import ArrayGenotypes
from csdtools.qc.reference_blocks import expand_reference_blocks


@dataclass(frozen=True)
class Imputation:
    """The records that `csd-impute` would write, as arrays.

    There is a site for each of the reference's on the target's chromosomes, and for each that only the target has.
    Probabilities, dosages and R2 have a row for each ALT, so their rows are the sites unless a site has several ALTs.
    A site with no ALT has one row too, which holds NaN.

    Attributes:
        variants: The sites and the samples, with each haplotype's call or else its most probable allele.
        typed: [site] is true where the target has the site.
        alt_sites: [ALT] is the site that each row belongs to.
        probabilities: [ALT, sample, 2] is each haplotype's probability of the ALT, to two decimals (HDS). It is NaN
            for the absent second allele of a haploid, and for a missing call at a site that only the target has.
        r2: [ALT] estimates the squared correlation of the imputed and the true dosage, to three decimals (INFO/R2).
        empirical_r2: [ALT] is the squared correlation between a typed site's calls and what is imputed when they are
            hidden (INFO/ER2). It is NaN at other sites, and where the calls are all alike.
    """

    variants: Variants
    typed: Bool
    alt_sites: Int64
    probabilities: Float32
    r2: Float32
    empirical_r2: Float32

    @property
    def positions(self) -> Int64:
        return self.variants.positions

    @property
    def genotypes(self) -> Int16:
        """[site, sample, 2] holds the alleles (GT). -1 is missing, and -2 is the absent second allele of a haploid."""
        return self.variants.genotypes

    @property
    def dosages(self) -> Float32:
        """[ALT, sample] is the expected count of the ALT (DS). It is NaN where a call is missing."""
        is_present = (self.genotypes != ABSENT)[self.alt_sites]
        return np.asarray(self.probabilities.sum(axis=2, where=is_present))


@overload
def impute(
    target: Variants,
    *,
    reference: Variants,
    genetic_map: GeneticMaps | None = None,
    centimorgans: ArrayLike | None = None,
    sexes: Sexes | None = None,
    threads: int = 1,
    seed: int = 1,
) -> Imputation: ...
@overload
def impute(
    target: ArrayLike,
    target_positions: ArrayLike,
    reference: ArrayLike,
    positions: ArrayLike,
    *,
    genetic_map: GeneticMaps | None = None,
    centimorgans: ArrayLike | None = None,
    threads: int = 1,
    seed: int = 1,
) -> Float32: ...
def impute(
    target: Variants | ArrayLike,
    target_positions: ArrayLike | None = None,
    reference: Variants | ArrayLike | None = None,
    positions: ArrayLike | None = None,
    *,
    genetic_map: GeneticMaps | None = None,
    centimorgans: ArrayLike | None = None,
    sexes: Sexes | None = None,
    threads: int = 1,
    seed: int = 1,
) -> Imputation | Float32:
    """Impute the sites of a phased reference into a target, which is phased first if it needs it, as `csd-impute` does.

    `impute(target, reference=panel)` takes two `Variants`, and returns an `Imputation`. Samples may be haploid or
    diploid, and the target's alleles are matched with the reference's as the command matches them. Shallow samples,
    from `read_vcf` or `read_alignments`, are imputed from their likelihoods or reads.

    `impute(target, target_positions, reference, positions)` takes arrays. The reference is [site, haplotype]. The
    target is [site, haplotype], or unphased [site, sample, 2], at some of the reference's positions. The result is
    shaped like the target, with a row for each of the reference's sites. It holds each haplotype's probability of an
    allele other than 0, to two decimals.

    The map is either a `genetic_map` from `read_map`, or the `centimorgans` of each of the reference's sites. With
    neither, 1 cM/Mb is assumed. The same `seed` gives the same result at any number of `threads`.
    `sexes` maps names of samples to "male" or "female", for chromosome X.
    """

    def run[Part](samples: Variants, panel: Variants, convert: Encode[Part], leave_one_out: bool = False) -> list[Part]:
        maps = maps_of(panel, genetic_map, centimorgans)
        with running(threads, seed) as runtime:
            samples, panel = _with_the_same_numbered_alleles(samples, panel)
            study = study_of(samples, runtime, panel, maps, sexes, weighing_reads=True)
            if study.target.uses_likelihoods:
                return list(impute_reads(study, runtime, convert))
            expand_reference_blocks(study, runtime.summary.counts)
            phase_study(study, runtime)
            return list(impute_study(study, runtime, convert, leave_one_out=leave_one_out))

    if isinstance(target, Variants):
        if isinstance(reference, Variants) and target_positions is None and positions is None:
            return _joined(run(target, reference, _ImputedPart.of, leave_one_out=True), target.samples)
    elif not (target_positions is None or positions is None or reference is None or isinstance(reference, Variants)):
        calls = as_alleles(target)
        parts = run(*_checked_arrays(calls, target_positions, reference, positions), _chance_of_any_alt)
        hundredths = np.concatenate(parts)[:, : calls[0].size]
        return _fractions(hundredths, CERTAIN).reshape(-1, *calls.shape[1:])
    raise ValueError("give either Variants, as in impute(target, reference=panel), or two arrays with their positions")


def _checked_arrays(
    target: ArrayLike, target_positions: ArrayLike, reference: ArrayLike, positions: ArrayLike
) -> tuple[Variants, Variants]:
    """Check the arrays here, so that an error names the argument that is at fault."""
    places = as_positions(positions)
    typed = as_positions(target_positions, "target_positions")
    donors = as_haplotypes(reference, "the reference", len(places), MOST_ARRAY_ALLELES)
    if np.ndim(target) == 3:
        calls = as_genotypes(target, len(typed), MOST_ARRAY_ALLELES).reshape(len(typed), -1, 2)
    else:
        calls = as_haplotypes(target, "the target", len(typed), MOST_ARRAY_ALLELES)
    if len(strays := np.setdiff1d(typed, places)):
        raise ValueError(f"the reference has no site at {strays[0]}, one of target_positions")
    return Variants(calls, typed), Variants(donors, places)


def _with_the_same_numbered_alleles(target: Variants, reference: Variants) -> tuple[Variants, Variants]:
    """An array shows only the alleles that occur in it, so each of two arrays is given those of the other too.

    Otherwise a target's 0 would mean "none of the alleles that the target shows", and could be imputed as another.
    """
    sources = target.source, reference.source
    parts = [part for source in sources for part in source.contigs.values()]
    if len(parts) > 2 or not all(part.sites.labels and part.sites.labels[0].startswith(b".\t0\t") for part in parts):
        return target, reference

    def widened(source: ArrayGenotypes, other: Sites, name: str) -> Variants:
        [(contig, part)] = source.contigs.items()
        _, here, there = np.intersect1d(part.sites.positions, other.positions, return_indices=True)
        num_alleles = part.sites.num_alleles.copy()
        num_alleles[here] = np.maximum(num_alleles[here], other.num_alleles[there])
        sites = Sites.unnamed(part.sites.positions, num_alleles)
        return Variants.of(replace(source, name=name, contigs={contig: replace(part, sites=sites)}))

    return widened(sources[0], parts[1].sites, "the target"), widened(sources[1], parts[0].sites, "the reference")


def _fractions(counts: UInt8 | Int64, whole: int) -> Float32:
    return np.asarray(np.divide(counts, whole, dtype=np.float32))


def _chance_of_any_alt(contig: str, records: ImputedRecords, table: UInt8) -> UInt8:
    markers = MarkerMap(records)
    rows = table[records.rows]
    return rows if len(rows) == len(records.alts) else np.add.reduceat(rows, markers.first[:-1], dtype=np.uint8)


class _ImputedPart(NamedTuple):
    """A run of records, in the form that an `Imputation` is joined from."""

    contig: str
    genotypes: Genotypes
    typed: Bool
    hundredths: UInt8  # [ALT, haplotype]
    quality: ImputationQuality

    @classmethod
    def of(cls, contig: str, records: ImputedRecords, table: UInt8) -> _ImputedPart:
        return cls(
            contig, genotypes_of(records, table), records.sources >= 0, table[records.rows], quality_of(records, table)
        )


def _joined(parts: list[_ImputedPart], samples: list[str]) -> Imputation:
    contigs = {
        contig: Genotypes.join([part.genotypes for part in group], len(samples))
        for contig, group in groupby(parts, attrgetter("contig"))
    }
    variants = Variants.of(ArrayGenotypes("the imputed genotypes", samples, contigs))
    sites = Sites.join([genotypes.sites for genotypes in contigs.values()])
    alt_sites = MarkerMap(sites).sites
    probabilities = _fractions(np.concatenate([part.hundredths for part in parts]), CERTAIN)
    quality = ImputationQuality.join([part.quality for part in parts])
    has_no_alt = sites.num_alleles[alt_sites] == 1
    probabilities[(variants.haplotypes <= MISSING)[alt_sites]] = np.nan
    probabilities[has_no_alt] = np.nan
    typed = np.concatenate([part.typed for part in parts])
    return Imputation(variants, typed, alt_sites, probabilities.reshape(len(alt_sites), -1, 2), quality.r2, quality.er2)
