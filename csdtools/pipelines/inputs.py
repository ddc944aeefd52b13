"""The set-up that commands share: open a job's files, cheapest first, and read them as a study."""

from dataclasses import dataclass, field
from pathlib import Path

from csdtools.base.choices import MapFormat
from csdtools.base.runtime import Runtime
from csdtools.data.contigs import ContigNames
from csdtools.data.regions import Regions
from csdtools.data.scope import Scope
from csdtools.io.panel.reference import ReferenceFile
from csdtools.io.text.genetic_map import GeneticMap
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.reader import VariantFile
from csdtools.qc.intake import GenotypeSource
from csdtools.qc.study import Study, read_study


@dataclass(frozen=True)
class StudyFiles:
    target: Path
    reference: Path | None = None
    genetic_map: Path | None = None
    map_format: MapFormat | None = None
    regions: Regions = field(default_factory=lambda: Regions(None))
    samples: SampleChoice = field(default_factory=SampleChoice)


class Inputs:
    """The samples and the header are known once the files are open, so that other options can be checked early."""

    def __init__(self, files: StudyFiles, runtime: Runtime, keeping: bool = False) -> None:
        """A command that is `keeping` the target's records works on them all, even where the panel has none."""
        maps = GeneticMap(files.genetic_map, files.map_format) if files.genetic_map else None
        self._runtime = runtime
        self._keeping = keeping
        self._reference = ReferenceFile(files.reference, runtime) if files.reference else None
        self.source = VariantFile(files.target, files.samples, keeping)
        indexed = (files.regions.text and self.source.indexed_contigs()) or []
        self.scope = Scope(files.regions, maps, ContigNames([*self.source.header().lines("contig"), *indexed]))
        if len(wanted := list(filter(self.scope.spans, indexed))) == 1:
            self.source.keep_to(wanted[0])  # A job on a cluster then skips the other contigs.

    def read(self, source: GenotypeSource | None = None) -> Study:
        """A `source` that wraps our own can watch the records as they are read."""
        return read_study(source or self.source, self.scope, self._reference, self._runtime, self._keeping)


def note_map(files: StudyFiles, runtime: Runtime, otherwise: str = "ρ is even") -> None:
    runtime.summary.facts["map"] = str(files.genetic_map or f"none given, so {otherwise}")


def phase_if_needed(study: Study, runtime: Runtime) -> int:
    """Phase the study in place, and return the number of heterozygotes that were phased."""
    if not study.contigs_to_phase():
        return 0
    from csdtools.methods.phase.in_place import phase_study  # A phased target is spared the time to load this.

    return phase_study(study, runtime)
