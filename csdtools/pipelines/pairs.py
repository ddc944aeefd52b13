"""The set-up that csd-tmrca and csd-trees share."""

from csdtools.base.runtime import Runtime
from csdtools.inference.pairwise.regions import Dating, PairRuns
from csdtools.io.vcf.ancestral import AncestralAlleles
from csdtools.pipelines.inputs import Inputs, StudyFiles, note_map, phase_if_needed


def read_pair_runs(
    files: StudyFiles, inputs: Inputs, dating: Dating, ancestral: bool, across_samples: bool, runtime: Runtime
) -> PairRuns:
    note_map(files, runtime)
    dating.note_units(runtime.summary)
    alleles = AncestralAlleles(inputs.source) if ancestral else None
    study = inputs.read(alleles)
    if alleles:
        runtime.summary.counts["records_with_ancestral_alleles"] = alleles.count()
    if across_samples:
        phase_if_needed(study, runtime)
    return PairRuns(dating, study, across_samples, runtime, alleles.at if alleles else None)
