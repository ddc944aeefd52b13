"""The genealogy that `trees` gives: a tree sequence for each chromosome, and what is read off it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from csdtools.base.runtime import Runtime
from csdtools.data.contigs import name_some
from csdtools.data.demes import DemeMembership
from csdtools.data.trees import AlleleAges, SharedSegments
from csdtools.inference.pairwise.study import AncestralLookup, PairStudy
from csdtools.qc.study import Study

if TYPE_CHECKING:
    import tskit


@dataclass(frozen=True)
class TreeSequences:
    """Each method takes the name of a chromosome, which may be left out if there is only one."""

    samples: list[str]
    in_generations: bool
    tree_sequences: dict[str, tskit.TreeSequence]
    segments: dict[str, SharedSegments] | None

    def tree_sequence(self, chromosome: str | None = None) -> tskit.TreeSequence:
        """Return a tskit tree sequence, in which a base is at its position less one."""
        return self.tree_sequences[self._named(chromosome)]

    def allele_ages(self, chromosome: str | None = None) -> AlleleAges:
        """Return the age of each derived allele, with a 95% interval."""
        from csdtools.methods.genealogy.ages import allele_ages

        return allele_ages(self.tree_sequence(chromosome))

    def shared_segments(self, chromosome: str | None = None) -> SharedSegments:
        """Return the segments that `ibd_length` asked for."""
        if self.segments is None:
            raise ValueError("no segments were asked for; give trees() an ibd_length, such as 2")
        return self.segments[self._named(chromosome)]

    def _named(self, chromosome: str | None) -> str:
        names = [name for name in self.tree_sequences if chromosome in (None, name)]
        if len(names) != 1:
            raise ValueError(f"a tree sequence is of one chromosome; name one of {name_some(self.tree_sequences)}")
        return names[0]


def infer_genealogy(
    study: Study,
    pair_study: PairStudy,
    demes: DemeMembership | None,
    ancestral: AncestralLookup | None,
    ibd_length: float | None,
    runtime: Runtime,
) -> TreeSequences:
    from csdtools.methods.genealogy.contigs import GenealogyJob  # tskit is slow to load.
    from csdtools.methods.genealogy.segments import shared_segments

    regions = pair_study.fit()
    job = GenealogyJob(study, pair_study, demes, ancestral)
    return TreeSequences(
        study.target.samples,
        bool(pair_study.settings.mutation_rate),
        dict(job.tree_sequences(regions, runtime)),
        dict(shared_segments(pair_study, regions, study.scope, ibd_length, runtime)) if ibd_length else None,
    )
