"""Phase genotypes that are in memory."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from csdtools.api.checks import as_alleles, as_haplotypes
from csdtools.api.study import Sexes, maps_of, running, study_of
from csdtools.api.variants import Variants, as_variants
from csdtools.base.choices import DEFAULT_PASSES, MOST_PASSES
from csdtools.data.arrays import Bool, Float32, Int8, Int16
from csdtools.data.genetic_map import GeneticMaps
from csdtools.data.haplotypes import MISSING
from csdtools.data.pedigree import Pedigree, own_ancestor
from csdtools.data.sites import Genotypes, Sites
from csdtools.methods.impute.reads.calling import decide_calls
from csdtools.methods.phase.calls import CERTAIN, called_heterozygotes
from csdtools.methods.phase.known_phase import Scaffold
from csdtools.methods.phase.phaser import PhaseOptions, Phaser
from csdtools.methods.phase.results import NO_CONFIDENCE, PhasedBatch
from csdtools.qc.intake import UNNAMED_CONTIG, ArrayGenotypes
from csdtools.qc.likelihoods import decided_alleles
from csdtools.qc.study import store_genotypes, weighs_reads

type Sample = str | int  # A sample is given by its name, or by its number from 0.


@dataclass(frozen=True)
class PhasedVariants:
    """The result of `phase`.

    `variants` has the phased genotypes with their sites and samples, and can be passed to the other functions.
    `confidence` is [site, sample], and holds the command's PP: the probability that a heterozygote's phase to the one
    before it is right. It is NaN at all other calls. `filled` is [site, sample, 2], and marks the alleles that were
    missing or doubtful.
    """

    variants: Variants
    confidence: Float32
    filled: Bool
    _reads: Variants | None = field(default=None, repr=False)  # This is the target, if it had doubtful calls.

    @property
    def genotypes(self) -> Int16:
        """The phased calls as [site, sample, 2]."""
        return self.variants.genotypes

    @property
    def unfilled(self) -> Variants:
        """The phased variants with the filled alleles missing again, so that `impute` does not take them for typed.

        If some calls were doubtful, this is the target as it was given, since `impute` needs its reads.
        """
        if self._reads:
            return self._reads
        source = self.variants.source
        ends = np.cumsum([len(genotypes.sites) for genotypes in source.contigs.values()])
        by_contig = np.split(self.filled.reshape(len(self.filled), -1), ends[:-1])
        contigs = {
            contig: replace(genotypes, calls=np.where(filled, np.int16(MISSING), genotypes.calls))
            for (contig, genotypes), filled in zip(source.contigs.items(), by_contig, strict=True)
        }
        return Variants.of(replace(source, contigs=contigs))


@overload
def phase(genotypes: Variants, positions: None = None, **options: Any) -> PhasedVariants: ...
@overload
def phase(genotypes: ArrayLike, positions: ArrayLike, **options: Any) -> Int8: ...
def phase(  # type: ignore[misc]  # The overloads leave the options to this signature.
    genotypes: Variants | ArrayLike,
    positions: ArrayLike | None = None,
    *,
    reference: Variants | ArrayLike | None = None,
    genetic_map: GeneticMaps | None = None,
    centimorgans: ArrayLike | None = None,
    pedigree: Mapping[Sample, tuple[Sample | None, Sample | None]] | None = None,
    scaffold: Variants | None = None,
    sexes: Sexes | None = None,
    ignore_phase: bool = False,
    keep_missing: bool = False,
    passes: int = DEFAULT_PASSES,
    threads: int = 1,
    seed: int = 1,
) -> PhasedVariants | Int8:
    """Phase genotypes and fill their missing calls, as csd-phase does. All rates are fitted from the data.

    Given `Variants`, this returns `PhasedVariants`. Given an array of [site, sample, 2] and its `positions`, it returns
    the phased array alone. In an array, -1 is missing and -2 is the absent second allele of a haploid call.

    `reference` is a phased panel: either `Variants`, or beside an array, [site, haplotype] at the same sites. The map
    is either a `genetic_map` from `read_map`, or the `centimorgans` of each site; without one, 1 cM/Mb is assumed.
    `pedigree` maps each child to its (father, mother), by name or by number, with None for an unknown parent. The
    father's allele then comes first. `scaffold` has phased genotypes of these samples at some sites, whose phase is
    kept. So is any phase that the genotypes have, unless `ignore_phase` is set. `keep_missing` leaves missing calls as
    they are. More `passes` are slower and a little more accurate. `sexes` maps names of samples to "male" or
    "female", for chromosome X. The doubtful calls of shallow samples are decided from the reference.
    """
    if not 1 <= passes <= MOST_PASSES:
        raise ValueError(f"there may be from 1 to {MOST_PASSES} passes")
    is_array = not isinstance(genotypes, Variants)
    if not isinstance(genotypes, Variants) and len(shape := as_alleles(genotypes).shape) != 3:
        raise ValueError(f"genotypes must be [site, sample, 2], and not {list(shape)}")
    target = as_variants(genotypes, positions)
    if reference is not None and not isinstance(reference, Variants):
        if not is_array:
            raise ValueError("the genotypes are Variants, so the reference must be Variants too")
        target, reference = _on_the_same_sites(target, reference)
    families = _as_pedigree(pedigree, target.samples) if pedigree else None
    options = PhaseOptions(ignore_phase=ignore_phase, keep_missing=keep_missing, passes=passes)
    parts = defaultdict(list)
    tables = []
    filled = []
    with running(threads, seed) as runtime:
        study = study_of(
            target, runtime, reference, maps_of(target, genetic_map, centimorgans), sexes, weighing_reads=True
        )
        if has_reads := weighs_reads(study, keep_missing):
            decide_calls(study, runtime, keep_missing, phases_anew=True)
            options = replace(options, keep_missing=True)
        known = None if scaffold is None else Scaffold(store_genotypes(scaffold.source, runtime), study)
        phaser = Phaser(study, options, runtime, families, known)
        for batch in phaser.batches(study.target.contigs, study.scope.spans):
            if batch.is_placed and not batch.window and (is_array or (reference is None and len(target.samples) == 1)):
                raise ValueError("one sample cannot be phased alone; give a reference")
            parts[batch.contig].append(_without_phase_sets(batch))
            tables.append(batch.confidence())
            filled.append(decided_alleles(batch.original) if has_reads else batch.filled)
    contigs = {contig: Genotypes.join(batches, len(target.samples)) for contig, batches in parts.items()}
    phased = Variants.of(replace(target.source, contigs=contigs))
    if is_array:
        return phased.genotypes.astype(np.int8)
    hundredths = np.concatenate(tables)
    confidence = np.divide(hundredths, CERTAIN, dtype=np.float32)
    confidence[hundredths == NO_CONFIDENCE] = np.nan
    return PhasedVariants(
        phased, confidence, np.concatenate(filled).reshape(*confidence.shape, 2), target if has_reads else None
    )


def _on_the_same_sites(target: Variants, reference: ArrayLike) -> tuple[Variants, Variants]:
    """Arrays number their alleles alike, so each site gets as many alleles as either array shows."""
    haplotypes = as_haplotypes(reference, "the reference", len(target), np.iinfo(np.int8).max)
    genotypes = target.source.contigs[UNNAMED_CONTIG]
    num_alleles = np.maximum(genotypes.sites.num_alleles, haplotypes.max(axis=1).astype(np.int16) + np.int16(1))
    sites = Sites.unnamed(target.positions, num_alleles)
    widened = replace(target.source, contigs={UNNAMED_CONTIG: replace(genotypes, sites=sites)})
    panel = ArrayGenotypes.of_haplotypes("the reference", sites, haplotypes, is_phased=True)
    return Variants.of(widened), Variants.of(panel)


def _as_pedigree(pedigree: Mapping[Sample, tuple[Sample | None, Sample | None]], samples: list[str]) -> Pedigree:
    numbers: dict[Sample, int] = {key: number for number, name in enumerate(samples) for key in (name, number)}
    parents: dict[int, tuple[int | None, int | None]] = {}
    for child, couple in pedigree.items():
        if not isinstance(couple, tuple | list) or len(couple) != 2:
            raise ValueError(f"the pedigree must give {child!r} a (father, mother), with None for an unknown parent")
        for sample in child, *(parent for parent in couple if parent is not None):
            if sample not in numbers:
                raise ValueError(f"the pedigree names {sample!r}, which is no sample; write None for an unknown parent")
        father, mother = (None if parent is None else numbers[parent] for parent in couple)
        if parents.setdefault(numbers[child], (father, mother)) != (father, mother):
            raise ValueError(f"the pedigree gives {child!r} two different pairs of parents")
    if (number := own_ancestor(parents)) is not None:
        raise ValueError(f"the pedigree makes {samples[number]} its own ancestor")
    return Pedigree.of(parents)


def _without_phase_sets(batch: PhasedBatch) -> Genotypes:
    """The result has one phase set. Sets that could not be joined, for want of donors, must not pass for one."""
    genotypes = replace(batch.genotypes(), marks=None)
    if genotypes.phase_sets is None:
        return genotypes
    in_a_set = (genotypes.phase_sets != 0) & called_heterozygotes(genotypes.calls)
    return replace(genotypes, unphased=genotypes.unphased | in_a_set)
