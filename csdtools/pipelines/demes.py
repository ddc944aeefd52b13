"""Open a study whose samples have demes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from csdtools.base.choices import MOST_FITTED_DEMES
from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.contigs import name_some
from csdtools.data.demes import NO_DEME, DemeMembership
from csdtools.inference.structured.sites import StructuredStudy
from csdtools.io.text.demes import DemeTable
from csdtools.pipelines.inputs import Inputs, StudyFiles, note_map, phase_if_needed
from csdtools.qc.linked import Coverage, LinkedStudy


@dataclass(frozen=True)
class DemesJob:
    files: StudyFiles
    coverage: Coverage
    demes: DemeTable
    output: Path
    theta: float | None
    rho: float | None


def read_demes(job: DemesJob, runtime: Runtime, phasing: bool | Callable[[int], bool] = True) -> StructuredStudy:
    """Whether the study needs `phasing` may depend on its number of demes."""
    inputs = Inputs(job.files, runtime)
    membership = read_membership(job.demes, inputs.source.samples, inputs.source.name)
    names, demes, _ = membership
    note_map(job.files, runtime)
    runtime.summary.counts.update(samples=len(demes), samples_with_no_deme=int(sum(demes == NO_DEME)), demes=len(names))
    study = inputs.read_trusted_calls()
    if phasing(len(names)) if callable(phasing) else phasing:
        phase_if_needed(study, runtime)
    return StructuredStudy(LinkedStudy(study, job.coverage, runtime.summary), membership, job.theta, job.rho)


def read_membership(table: DemeTable, samples: list[str], source: str) -> DemeMembership:
    membership = table.read(samples, source)
    if not 2 <= len(names := membership.names) <= MOST_FITTED_DEMES:
        raise InputError(
            f"{table.path} puts the samples in {len(names)} demes ({name_some(names)}), and there must be from "
            f"2 to {MOST_FITTED_DEMES}; correct it, or name another column with --deme-column"
        )
    return membership
