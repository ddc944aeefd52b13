"""Open a study whose samples have demes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from csdtools.base.choices import MOST_FITTED_DEMES
from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.contigs import name_some
from csdtools.data.demes import NO_DEME
from csdtools.io.text.demes import DemeTable
from csdtools.pipelines.inputs import Inputs, StudyFiles, note_map, phase_if_needed
from csdtools.qc.linked import Coverage, LinkedRegion, LinkedStudy
from csdtools.qc.loci import LocusBlock

_CALLS_AT_ONCE, _SITES_AT_ONCE = 2**25, 8192


@dataclass(frozen=True)
class Structured:
    """The settings of both reports."""

    study: StudyFiles
    observed: Coverage
    demes: DemeTable
    theta: float | None = None
    rho: float | None = None


class StructuredStudy:
    def __init__(self, job: Structured, runtime: Runtime) -> None:
        self.workers, inputs = runtime.workers, Inputs(job.study, runtime)
        self.name, self.samples = inputs.source.name, inputs.source.samples
        self.membership = names, demes, _ = job.demes.read(self.samples, self.name)
        if not 2 <= len(names) <= MOST_FITTED_DEMES:
            raise InputError(
                f"{job.demes.path} puts the samples in {len(names)} demes ({name_some(names)}), and there must be from "
                f"2 to {MOST_FITTED_DEMES}; correct it, or name another column with --deme-column"
            )
        self.summary = runtime.summary
        note_map(job.study, runtime)
        self.summary.counts.update(
            samples=len(demes), samples_with_no_deme=int(np.sum(demes == NO_DEME)), demes=len(names)
        )
        given = inputs.read()
        phase_if_needed(given, runtime)
        self.linked = LinkedStudy(given, job.observed, self.summary)
        self.longest = max(self.linked.runs, key=lambda run: len(run.variants))

    def pieces(self, run: LinkedRegion, counting: bool = True) -> Iterator[LocusBlock]:
        most = int(np.clip(_CALLS_AT_ONCE // (2 * len(self.samples)), 1, _SITES_AT_ONCE))
        return self.linked.pieces(run, most, np.zeros(len(self.samples), bool), counting)
