"""The set-up that csd-tmrca and csd-trees share."""

from dataclasses import dataclass
from pathlib import Path

from csdtools.base.runtime import Runtime
from csdtools.inference.pairwise.study import AncestralLookup, PairStudy, TimeSettings
from csdtools.io.vcf.ancestral import AncestralAlleles
from csdtools.pipelines.inputs import Inputs, StudyFiles, note_map, phase_if_needed
from csdtools.qc.study import Study


@dataclass(frozen=True, kw_only=True)
class TimesJob:
    files: StudyFiles
    settings: TimeSettings
    ancestral: bool
    output: Path

    @property
    def in_generations(self) -> bool:
        return bool(self.settings.mutation_rate)

    def note_scales(self, runtime: Runtime) -> None:
        note_map(self.files, runtime)
        unit = "generations" if self.in_generations else "coalescent units; give --mutation-rate for generations"
        runtime.summary.facts["times"] = unit

    def read(self, inputs: Inputs, runtime: Runtime) -> tuple[Study, AncestralLookup | None]:
        self.note_scales(runtime)
        alleles = AncestralAlleles(inputs.source) if self.ancestral else None
        study = inputs.read_trusted_calls(alleles)
        if alleles:
            runtime.summary.counts["records_with_ancestral_alleles"] = alleles.count()
        return study, alleles.at if alleles else None

    def read_pair_study(self, inputs: Inputs, runtime: Runtime, across_samples: bool) -> PairStudy:
        study, ancestral = self.read(inputs, runtime)
        if across_samples:
            phase_if_needed(study, runtime)
        return PairStudy(study, self.settings, runtime, across_samples, ancestral)
