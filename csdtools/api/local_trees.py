"""Local trees, and the genealogy that joins them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csdtools.api.checks import whole_numbers
from csdtools.api.demes import SampleDemes, membership_of
from csdtools.api.genealogies import TreeSequences, infer_genealogy
from csdtools.api.genealogy import ancestral_lookup, as_regions, joined, time_settings
from csdtools.api.study import Bases, DataName, coverage_of, maps_of, running, study_of
from csdtools.api.variants import Variants, as_variants
from csdtools.base.choices import MOST_DEMES, TreeMethod
from csdtools.data.arrays import Int64
from csdtools.data.genetic_map import GeneticMaps
from csdtools.data.trees import IBD_LENGTHS, TreeBatch
from csdtools.inference.pairwise.study import PairStudy
from csdtools.methods.phase.in_place import phase_study
from csdtools.methods.trees.local_trees import check_tree_samples, local_trees

if TYPE_CHECKING:
    import tskit


@dataclass(frozen=True)
class LocalTrees:
    """Trees in order of position. With several draws, a position is listed once for each."""

    chromosomes: NDArray[np.str_]
    positions: Int64
    samples: list[str]
    in_generations: bool
    _batches: list[TreeBatch] = field(repr=False)

    def newick(self) -> list[str]:
        """Return each tree as Newick, with the leaves SAMPLE.1 and SAMPLE.2, and a root named for its position."""
        from csdtools.io.tables.trees import as_newick  # tskit is slow to load.

        return [text for batch in self._batches for text in as_newick(batch, self.samples, self.in_generations)]

    def tree_sequence(self, chromosome: str | None = None) -> tskit.TreeSequence:
        """Return a tskit tree sequence, whose coordinates start from zero. Name a chromosome if there are several."""
        from csdtools.io.tables.trees import as_tree_sequence

        batches = [batch for batch in self._batches if chromosome in (None, batch.contig)]
        if len({batch.contig for batch in batches}) != 1:
            raise ValueError(
                f"a tree sequence is of one chromosome; name one of {', '.join(np.unique(self.chromosomes))}"
            )
        if not np.diff(np.concatenate([batch.positions for batch in batches])).all():
            raise ValueError("a tree sequence has one tree at each position; give draws=1, or use newick()")
        return as_tree_sequence(batches, self.samples, self.in_generations)


@overload
def trees(
    variants: Variants | ArrayLike, positions: ArrayLike | None = None, *, genealogy: Literal[True], **options: Any
) -> TreeSequences: ...
@overload
def trees(
    variants: Variants | ArrayLike,
    positions: ArrayLike | None = None,
    *,
    genealogy: Literal[False] = False,
    **options: Any,
) -> LocalTrees: ...
def trees(  # type: ignore[misc]
    variants: Variants | ArrayLike,
    positions: ArrayLike | None = None,
    *,
    genealogy: bool = False,
    demes: SampleDemes | None = None,
    ibd_length: float | None = None,
    method: Literal["pairwise", "leave-one-out"] = "pairwise",
    draws: int | None = None,
    at: str | ArrayLike | None = None,
    mutation_rate: float | None = None,
    step: int = 10_000,
    genetic_map: GeneticMaps | None = None,
    centimorgans: ArrayLike | None = None,
    ancestral: ArrayLike | None = None,
    data: DataName | None = None,
    mask: Bases | None = None,
    callable_bases: Bases | None = None,
    threads: int = 1,
    seed: int = 1,
) -> LocalTrees | TreeSequences:
    """Estimate the genealogy of all the haplotypes at the multiples of `step`, or draw so many `draws` of it at each.

    `at` chooses other places. It is a list of positions if there is one chromosome, or else text such as
    "chr1:250000,chr2:1-90000", in which a range stands for its steps. The "pairwise" `method` is nearer the truth, and
    faster. Unphased samples are phased first. The other arguments are those of `tmrca`.

    With `genealogy=True`, the result is a tree sequence for each chromosome, with shared nodes and every site. `demes`
    then names its populations, and `ibd_length` asks for the shared segments of at least so many cM.
    """
    given = as_variants(variants, positions)
    tree_method = TreeMethod(method)
    if draws is not None and whole_numbers(draws, "draws") < 1:
        raise ValueError("draws must be 1 or more, or None for an estimate")
    if genealogy and (draws is not None or at is not None or tree_method is not TreeMethod.PAIRWISE):
        raise ValueError("method, draws and at are for separate trees; leave them out, or give genealogy=False")
    if not genealogy and (demes is not None or ibd_length is not None):
        raise ValueError("demes and ibd_length need genealogy=True")
    if ibd_length is not None and not IBD_LENGTHS[0] <= ibd_length <= IBD_LENGTHS[1]:
        raise ValueError(f"ibd_length must lie from {IBD_LENGTHS[0]} to {IBD_LENGTHS[1]} cM")
    membership = None if demes is None else membership_of(given.samples, demes, None, (1, MOST_DEMES))
    settings = time_settings(coverage_of(given, data, mask, callable_bases), mutation_rate, step)
    lookup = ancestral_lookup(given, ancestral)
    with running(threads, seed) as runtime:
        if not genealogy:
            check_tree_samples(len(given.samples))
        places = None if at is None else as_regions(given, at)
        study = study_of(given, runtime, maps=maps_of(given, genetic_map, centimorgans))
        phase_study(study, runtime)
        pair_study = PairStudy(study, settings, runtime, across_samples=True, ancestral=lookup)
        if genealogy:
            return infer_genealogy(study, pair_study, membership, lookup, ibd_length, runtime)
        batches = list(local_trees(pair_study, pair_study.fit(), tree_method, draws and int(draws), places, runtime))
    chromosomes, tree_positions = joined((batch.contig, batch.positions) for batch in batches)
    return LocalTrees(chromosomes, tree_positions, given.samples, bool(mutation_rate), batches)
