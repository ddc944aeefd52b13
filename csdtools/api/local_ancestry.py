"""Local ancestry."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csdtools.api.checks import whole_numbers
from csdtools.api.demes import SampleDemes, membership_of
from csdtools.api.study import Bases, DataName, Sexes, coverage_of, maps_of, running, study_of
from csdtools.api.variants import Variants, as_variants
from csdtools.data.ancestry import BinAncestry, MixedReference, as_probabilities, in_mended_order
from csdtools.data.arrays import Float32, Float64, Int64
from csdtools.data.genetic_map import GeneticMaps
from csdtools.data.haplotypes import ABSENT
from csdtools.data.sites import Genotypes
from csdtools.methods.ancestry.estimator import AncestryEstimate
from csdtools.methods.ancestry.study import OneFileAncestry, by_contig, estimate_against_panel, records_of
from csdtools.methods.phase.in_place import phase_study
from csdtools.qc.intake import ArrayGenotypes
from csdtools.qc.reference_blocks import expand_reference_blocks
from csdtools.qc.study import Study

_STEP = 10_000


@dataclass(frozen=True)
class LocalAncestry:
    """The sources of some samples' haplotypes. Sample i has the haplotypes 2i and 2i + 1.

    Attributes:
        demes: The sources. If one has no panel, it comes last and is named "unknown".
        chromosomes: [position] is the chromosome of each of the `positions`.
        probabilities: [position, haplotype, deme] is NaN where a haplotype has no calls, as on a male's chrX.
        proportions: [sample, deme] is each sample's share of each source, by genetic length.
        generations: The time since the sources mixed.
        mixed_references: The samples that were not copied, since they do not wholly belong to their demes.
        variants: Against a reference, these are the genotypes in the phase to which the probabilities belong.
    """

    demes: list[str]
    samples: list[str]
    chromosomes: NDArray[np.str_]
    positions: Int64
    probabilities: Float32
    proportions: Float64
    generations: float
    mixed_references: list[MixedReference]
    variants: Variants | None = None


def ancestry(
    variants: Variants | ArrayLike,
    positions: ArrayLike | None = None,
    *,
    demes: SampleDemes,
    reference: Variants | None = None,
    keep_phase: bool = False,
    step: int | None = None,
    theta: float | None = None,
    rho: float | None = None,
    sizes: Mapping[str, float] | None = None,
    genetic_map: GeneticMaps | None = None,
    centimorgans: ArrayLike | None = None,
    sexes: Sexes | None = None,
    data: DataName | None = None,
    mask: Bases | None = None,
    callable_bases: Bases | None = None,
    seed: int = 1,
    threads: int = 1,
) -> LocalAncestry:
    """Give each haplotype's probability of each source. Unphased samples are phased first, and array data will do.

    With a phased `reference`, the `demes` are those of its samples, and the result has a row for each site of the
    variants, as from `csd-ancestry`. Errors of phase are mended unless `keep_phase` is set.

    Without one, the `demes` are those of the variants' own samples, and there is a row for each multiple of `step`
    (10,000 by default), as from `csd-migration --report ancestry`. A sample whose deme is None, or that the mapping
    lacks, is taken to be admixed: it copies from all the samples that have demes, and nobody copies it. `mask`,
    `callable_bases` and `data` are as for `migration`. `theta`, `rho` and `sizes` are not needed, and change nothing.
    """
    if step is not None and whole_numbers(step, "step") < 1:
        raise ValueError("step must be at least 1")
    if reference is not None and not isinstance(reference, Variants):
        raise ValueError("reference must be Variants, as from read_vcf or Variants(haplotypes, positions)")
    if reference is not None and any(value is not None for value in (step, data, mask, callable_bases)):
        raise ValueError("step, data, mask and callable_bases do not go with a reference; leave them out")
    variants = as_variants(variants, positions)
    membership = membership_of((variants if reference is None else reference).samples, demes, sizes)
    maps = maps_of(variants, genetic_map, centimorgans)
    coverage = coverage_of(variants, data, mask, callable_bases)
    with running(threads, seed) as runtime:
        study = study_of(variants, runtime, reference, maps, sexes)
        expand_reference_blocks(study, runtime.summary.counts)
        was_phased = not phase_study(study, runtime)
        if reference is not None:
            return _at_sites(study, estimate_against_panel(study, membership, runtime), keep_phase)
        in_one_file = OneFileAncestry(study, coverage, membership, runtime)
        blocks = list(in_one_file.at_steps(int(step or _STEP), keep_phase or was_phased))
    lengths = [len(block.positions) for block in blocks]
    probabilities = np.full((sum(lengths), 2 * len(variants.samples), len(membership.names)), np.nan, np.float32)
    for block, rows in zip(blocks, np.split(probabilities, np.cumsum(lengths)[:-1]), strict=True):
        rows[:, block.haplotypes] = block.probabilities
    chromosomes = np.repeat([block.contig for block in blocks], lengths)
    places = np.concatenate([block.positions for block in blocks])
    return _result(study, in_one_file.estimate, chromosomes, places, probabilities)


def _result(
    study: Study, estimate: AncestryEstimate, chromosomes: NDArray[np.str_], positions: Int64, probabilities: Float32
) -> LocalAncestry:
    fitted = estimate.proportions, estimate.generations, estimate.mixed_references
    return LocalAncestry(estimate.sources, study.target.samples, chromosomes, positions, probabilities, *fitted)


def _at_sites(study: Study, estimate: AncestryEstimate, keeps_phase: bool) -> LocalAncestry:
    samples = study.target.samples
    batches: dict[str, list[Genotypes]] = {}
    rows = []
    for contig, part in by_contig(study, estimate.windows(keeps_phase)):
        for batch in records_of(study, contig, part):
            mended, probabilities = _mended(batch, part or BinAncestry.none(len(samples), len(estimate.sources)))
            batches.setdefault(contig, []).append(mended)
            rows.append(probabilities)
    contigs = {contig: Genotypes.join(parts, len(samples)) for contig, parts in batches.items()}
    variants = Variants.of(ArrayGenotypes("the genotypes", samples, contigs))
    result = _result(study, estimate, variants.chromosomes, variants.positions, np.concatenate(rows))
    return replace(result, variants=variants)


def _mended(batch: Genotypes, part: BinAncestry) -> tuple[Genotypes, Float32]:
    """A haploid call is never exchanged, and has no second ancestry."""
    bins = part.bins.holding(batch.sites.positions)
    has_one = batch.calls[:, 1::2] == ABSENT
    is_haploid = has_one & (batch.calls[:, ::2] >= 0)
    probabilities = as_probabilities(in_mended_order(part.thousandths[bins], part.is_exchanged[bins] & ~is_haploid))
    probabilities[:, 1::2][is_haploid] = 0
    probabilities[~probabilities.any(axis=2)] = np.nan
    return replace(batch, calls=in_mended_order(batch.calls, part.is_exchanged[bins] & ~has_one)), probabilities
