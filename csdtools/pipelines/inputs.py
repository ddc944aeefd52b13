"""The set-up that commands share: open a job's files, cheapest first, and read them as a study."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from csdtools.base.choices import MapFormat
from csdtools.base.runtime import Runtime, Summary
from csdtools.data.contigs import ContigNames
from csdtools.data.pedigree import Pedigree
from csdtools.data.regions import Regions
from csdtools.data.scope import Scope
from csdtools.io.panel.reference import ReferenceFile
from csdtools.io.text.genetic_map import GeneticMap
from csdtools.io.text.pedigree import read_pedigree
from csdtools.io.text.samples import SampleChoice
from csdtools.io.text.sexes import read_sexes
from csdtools.io.vcf.reader import VariantFile
from csdtools.qc.intake import GenotypeSource
from csdtools.qc.study import Study, read_study


class Alignments(NamedTuple):
    """BAM or CRAM files that take the place of a target."""

    paths: list[Path]
    fasta: Path | None
    is_deaminated: bool = False


@dataclass(frozen=True)
class StudyFiles:
    target: Path
    reference: Path | None = None
    genetic_map: Path | None = None
    map_format: MapFormat | None = None
    regions: Regions = field(default_factory=lambda: Regions(None))
    samples: SampleChoice = field(default_factory=SampleChoice)
    sexes: Path | None = None
    pedigree: Path | None = None  # If it is a .fam, it gives the sexes too.
    alignments: Alignments | None = None
    ignore_likelihoods: bool = False


class Inputs:
    """The samples and the header are known once the files are open, so that other options can be checked early."""

    def __init__(self, files: StudyFiles, runtime: Runtime, keeping: bool = False) -> None:
        """A command that is `keeping` the target's records works on them all, even where the panel has none."""
        maps = GeneticMap(files.genetic_map, files.map_format) if files.genetic_map else None
        self._runtime = runtime
        self._keeping = keeping
        self._as_called = files.ignore_likelihoods
        self._reference = ReferenceFile(files.reference, runtime) if files.reference else None
        self.source = VariantFile(files.target, files.samples, keeping)
        sexes = None
        self.pedigree = None
        if table := files.sexes or files.pedigree:
            sexes = read_sexes(table, self.source.samples, is_pedigree=not files.sexes)
        if files.pedigree:
            has_sexes = not files.sexes and sexes is not None and bool(sexes.any())
            self.pedigree = load_pedigree(
                files.pedigree, self.source.samples, runtime.summary, has_sexes or files.sexes == files.pedigree
            )
        indexed = (files.regions.text and self.source.indexed_contigs()) or []
        self.scope = Scope(files.regions, maps, ContigNames([*self.source.header().lines("contig"), *indexed]), sexes)
        if len(wanted := list(filter(self.scope.spans, indexed))) == 1:
            self.source.keep_to(wanted[0])  # A job on a cluster then skips the other contigs.

    def read(self) -> Study:
        return read_study(
            self.source, self.scope, self._reference, self._runtime, self._keeping, as_called=self._as_called
        )

    def read_trusted_calls(self, source: GenotypeSource | None = None) -> Study:
        """Read for a method that takes every call as certain. Likelihoods serve only to show whether it may.

        A `source` that wraps our own can watch the records as they are read.
        """
        self.source.read_likelihoods()
        return read_study(source or self.source, self.scope, self._reference, self._runtime, trusting_calls=True)


def open_weighed(files: StudyFiles, runtime: Runtime, keeping: bool = False) -> Inputs:
    """Open the files of a command that can use likelihoods, and reads."""
    if files.alignments:
        from csdtools.pipelines.alignments import AlignmentInputs  # Other targets are spared the time to load this.

        return AlignmentInputs(files, runtime, keeping)
    inputs = Inputs(files, runtime, keeping)
    if not files.ignore_likelihoods:
        inputs.source.read_likelihoods()
    return inputs


def note_map(files: StudyFiles, runtime: Runtime, otherwise: str = "ρ is even") -> None:
    runtime.summary.facts["map"] = str(files.genetic_map or f"none given, so {otherwise}")


def phase_if_needed(study: Study, runtime: Runtime) -> int:
    """Phase the study in place, and return the number of heterozygotes that were phased."""
    if not study.contigs_to_phase():
        return 0
    from csdtools.methods.phase.in_place import phase_study  # A phased target is spared the time to load this.

    return phase_study(study, runtime)


def load_pedigree(path: Path, samples: list[str], summary: Summary, may_be_empty: bool = False) -> Pedigree | None:
    """A .fam of unrelated samples `may_be_empty` of parents, if it serves for their sexes."""
    parents = read_pedigree(path, samples, may_be_empty)
    duos = sum(None in couple for couple in parents.values())
    summary.counts.update(trios=len(parents) - duos, duos=duos)
    return Pedigree.of(parents) if parents else None
