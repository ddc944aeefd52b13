"""csd-likelihood: read a study, and write its likelihoods as a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from csdtools.base.choices import CsdName, Method
from csdtools.base.errors import UsageError
from csdtools.base.runtime import Runtime
from csdtools.data.demes import DemeMembership
from csdtools.data.sites import Genotypes
from csdtools.inference.csd.recursions import MOST_LOCI, too_large
from csdtools.inference.csd.terms import DemeLabels
from csdtools.inference.importance_sampling import Stopping
from csdtools.io.tables.table import open_table
from csdtools.io.text.demes import DemeTable
from csdtools.methods.likelihood.surface import LikelihoodSettings, LikelihoodSurface
from csdtools.model.demes import Demes
from csdtools.pipelines.inputs import Inputs, StudyFiles, note_map, phase_if_needed
from csdtools.pipelines.sampled import estimate_cells, note_trust
from csdtools.qc.linked import Coverage

type _Rows = Iterator[Sequence[object]]


@dataclass(frozen=True)
class LikelihoodJob:
    files: StudyFiles
    output: Path
    coverage: Coverage
    settings: LikelihoodSettings
    stopping: Stopping
    demes: DemeTable | None
    migrations: Sequence[float]

    def __post_init__(self) -> None:
        method = self.settings.method
        if self.files.reference and method in (Method.LCL, Method.PCL):
            raise UsageError(
                f"--method {method} is of one sample alone; leave out --reference, or use conditional or pac"
            )
        if method is Method.IMPORTANCE and (self.demes or not self.settings.csd.is_linear):
            raise UsageError("--method importance takes no demes, and --csd smc, fd, ls or sd as its proposal")
        if self.demes and not self.settings.model.has_demes:
            raise UsageError(f"--csd {self.settings.csd} has no demes; use smc, ps, lc, nc or true")


def compute_likelihoods(job: LikelihoodJob, runtime: Runtime) -> None:
    method = job.settings.method
    model = job.settings.model
    runtime.summary.facts |= {"method": str(method), "csd": str(model)}
    note_map(job.files, runtime)
    table = runtime.keep(open_table(job.output))
    inputs = Inputs(job.files, runtime)
    study = inputs.read_trusted_calls(None if model.is_linear else _SmallSource(inputs, job.coverage, model))
    samples = study.target.samples
    everyone = [*(study.panel.panel.samples if study.panel else []), *samples]
    membership = job.demes.read(everyone, study.target.name, complete=True) if job.demes else None
    # Donors must be haplotypes, so samples that serve as each other's donors are phased first.
    sums_phasings = method is Method.EXACT or (method is Method.CONDITIONAL and bool(study.panel) and not job.demes)
    if not sums_phasings:
        phase_if_needed(study, runtime)
    surface = LikelihoodSurface(study, job.coverage, job.settings, runtime, sums_phasings)
    columns = ["theta", "rho", "log_likelihood"]
    if method is Method.CONDITIONAL:
        columns += ["sample", "hap"]
    if method is Method.IMPORTANCE:
        estimates = surface.by_importance_sampling(job.stopping)
        note_trust(estimates, runtime.summary)
        runtime.summary.facts["proposal"] = str(job.settings.csd)
        rows = [(*rates, *cells) for rates, cells in zip(surface.grid, estimate_cells(estimates), strict=True)]
        table.write([[*columns, "std_error", "ess", "trusted"], *rows])
    elif membership:
        runtime.summary.counts["demes"] = len(membership.names)
        table.write([[*columns, "migration"], *_rows_with_demes(job, surface, samples, membership)])
    else:
        table.write([columns, *_rows(method, surface, samples)])


def _rows(method: Method, surface: LikelihoodSurface, samples: Sequence[str], demes: DemeLabels | None = None) -> _Rows:
    # Adding zero turns -0 into 0.
    if method is not Method.CONDITIONAL:
        for rates, value in zip(surface.grid, surface.log_likelihoods(demes), strict=True):
            yield *rates, f"{value + 0:.12g}"
        return
    logs, haplotypes, is_unphased = surface.conditionals(demes)
    for rates, values in zip(surface.grid, logs.T, strict=True):
        for value, haplotype, is_both in zip(values, haplotypes.tolist(), is_unphased, strict=True):
            yield *rates, f"{value + 0:.12g}", samples[haplotype // 2], "both" if is_both else haplotype % 2 + 1


def _rows_with_demes(
    job: LikelihoodJob, surface: LikelihoodSurface, samples: Sequence[str], membership: DemeMembership
) -> _Rows:
    labels = np.repeat(membership.demes, 2)  # The panel's haplotypes come before the target's.
    for rate in job.migrations:
        demes = DemeLabels(Demes(membership.sizes, rate), labels, labels[-2 * len(samples) :])
        yield from ((*row, rate) for row in _rows(job.settings.method, surface, samples, demes))


class _SmallSource:
    """The target, for a CSD that takes few loci. A large target is refused before it has all been read."""

    def __init__(self, inputs: Inputs, coverage: Coverage, model: CsdName) -> None:
        self._inputs = inputs
        self._coverage = coverage
        self._model = model
        self.name = inputs.source.name
        self.samples = inputs.source.samples

    def batches(self, threads: int = 1) -> Iterator[tuple[str, Genotypes]]:
        current = None
        for contig, batch in self._inputs.source.batches(threads):
            if contig != current:
                current = contig
                count = 0
                hidden = self._coverage.hidden(contig, self._inputs.scope)
            spans = self._inputs.scope.spans(contig)
            for span in spans:
                positions = np.unique(batch.sites.positions[batch.sites.between(*span)])
                count += int(np.sum(~hidden.contains(positions)))
            if count > MOST_LOCI * len(spans):
                raise too_large(self._model, f"it has over {MOST_LOCI:,} loci")
            yield contig, batch
