"""Likelihoods of a file: read it into windows, settle the rates, and add up its runs of linked loci."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from csdtools.base.choices import CsdName, Method
from csdtools.base.errors import InputError, UsageError
from csdtools.base.runtime import Runtime, Summary
from csdtools.base.threads import Workers
from csdtools.data.arrays import Bool, Float64, Int32
from csdtools.data.demes import DemeMembership
from csdtools.data.sites import Genotypes
from csdtools.data.store import GenotypeStore
from csdtools.inference.csd import composite
from csdtools.inference.csd.composite import HaplotypeRoles
from csdtools.inference.csd.family import make_csd
from csdtools.inference.csd.fitting import likeliest_rho, watterson_sum
from csdtools.inference.csd.recursions import MOST_LOCI, too_large
from csdtools.inference.csd.terms import CsdJob, DemeLabels, Partitioner, ScaledRates, SiteBlockSpool
from csdtools.inference.importance_sampling import Estimates, Stopping
from csdtools.io.tables.table import open_table
from csdtools.io.text.demes import DemeTable
from csdtools.io.vcf.reader import Header
from csdtools.methods.likelihood import importance
from csdtools.model.demes import Demes
from csdtools.model.mutation import Mutation
from csdtools.pipelines.inputs import Inputs, StudyFiles, phase_if_needed
from csdtools.pipelines.sampled import estimate_cells, note_trust
from csdtools.qc.linked import Coverage, LinkedRegion, LinkedStudy

_PILOT_WINDOWS = 4


@dataclass(frozen=True)
class LikelihoodJob:
    study: StudyFiles
    output: Path
    method: Method
    observed: Coverage
    csd: CsdName
    intervals: int
    thetas: Sequence[float]  # fitted if there are none
    rhos: Sequence[float]
    orderings: int
    stopping: Stopping
    demes: DemeTable | None = None
    migrations: Sequence[float] = ()

    @property
    def model(self) -> CsdName:
        return CsdName.TRUE if self.method in (Method.EXACT, Method.IMPORTANCE) else self.csd

    @property
    def takes_genotypes(self) -> bool:
        """As they are, and not phased first. Donors must be haplotypes."""
        return self.method is Method.EXACT or (
            self.method is Method.CONDITIONAL and bool(self.study.reference) and not self.demes
        )


class _Part(NamedTuple):
    windows: SiteBlockSpool
    cast: HaplotypeRoles
    watterson: float


def compute_likelihoods(job: LikelihoodJob, runtime: Runtime) -> None:
    if job.study.reference and job.method in (Method.LCL, Method.PCL):
        raise UsageError(
            f"--method {job.method} is of one sample alone; leave out --reference, or use conditional or pac"
        )
    if job.method is Method.IMPORTANCE and (job.demes or not job.csd.is_linear):
        raise UsageError("--method importance takes no demes, and --csd smc, fd, ls or sd as its proposal")
    if job.demes and not job.model.has_demes:
        raise UsageError(f"--csd {job.csd} has no demes; use smc, ps, lc, nc or true")
    summary = runtime.summary
    summary.facts |= {"method": str(job.method), "csd": str(job.model)}
    summary.facts["map"] = str(job.study.genetic_map or "none given, so ρ is even")
    table, workers = runtime.keep(open_table(job.output)), runtime.workers
    observed, inputs = job.observed, Inputs(job.study, runtime)
    given = inputs.read(None if job.model.is_linear else _SmallSource(inputs, observed, job.model))
    target, panel = given.target, given.panel
    everyone = [*(panel.panel.samples if panel else []), *target.samples]
    membership = job.demes.read(everyone, target.name, complete=True) if job.demes else None
    if not job.takes_genotypes:
        phase_if_needed(given, runtime)
    study = LinkedStudy(given, observed, summary)
    file = runtime.scratch()
    run = _Likelihoods(job, study, target, workers, runtime, summary)
    run.read(file, 2 * len(panel.panel.samples) if panel else 0)
    rows = run.sampled_rows() if job.method is Method.IMPORTANCE else run.rows()
    table.write(run.structured_rows(membership) if membership else rows)


class _SmallSource:
    """The target, for a CSD that takes few loci. A large one is refused before it has all been read."""

    def __init__(self, inputs: Inputs, observed: Coverage, model: CsdName) -> None:
        self._inputs, self._observed, self._model = inputs, observed, model
        self.name, self.samples = inputs.source.name, inputs.source.samples

    def header(self) -> Header:
        return self._inputs.source.header()

    def batches(self, threads: int = 1) -> Iterator[tuple[str, Genotypes]]:
        current, count = None, 0
        for contig, batch in self._inputs.source.batches(threads):
            if contig != current:
                current, count, hidden = contig, 0, self._observed.hidden(contig, self._inputs.scope)
            spans = self._inputs.scope.spans(contig)
            for span in spans:
                count += int(np.sum(~hidden.contains(np.unique(batch.sites.positions[batch.sites.between(*span)]))))
            if count > MOST_LOCI * len(spans):
                raise too_large(self._model, f"it has over {MOST_LOCI:,} loci")
            yield contig, batch


class _Likelihoods:
    def __init__(
        self,
        job: LikelihoodJob,
        study: LinkedStudy,
        target: GenotypeStore,
        workers: Workers,
        runtime: Runtime,
        summary: Summary,
    ) -> None:
        self._job, self._study, self._target = job, study, target
        self._workers, self._runtime, self._summary = workers, runtime, summary
        self._csd = make_csd(job.model, Mutation(), job.intervals)
        self._unphased: Bool = study.unphased & job.takes_genotypes
        self._parts: list[_Part] = []

    def read(self, file: IO[bytes], panel_size: int) -> None:
        job, runs = self._job, self._study.runs
        advance = self._runtime.stage("building partitions", sum(run.span.last - run.span.first + 1 for run in runs))
        for run in runs:
            part = self._read_run(run, SiteBlockSpool(file), panel_size)
            advance(run.span.last - run.span.first + 1)
            needed = 1 if panel_size or job.method in (Method.PAC, Method.EXACT, Method.IMPORTANCE) else 2
            if len(part.cast.queries) >= needed and bool(len(part.cast.panel)) == bool(panel_size):
                self._parts.append(part)
            else:
                self._summary.counts["sites_with_too_few_haplotypes"] += part.windows.sites
        if not self._parts:
            if panel_size:
                raise InputError(f"{self._target.name} has no called site that the reference has; check both")
            raise InputError(f"{self._target.name} has one haplotype; use --method conditional with a --reference")
        self._summary.counts.update(
            samples=len(self._target.samples),
            samples_with_no_call=len(self._target.samples) - len(np.unique(self._exists() // 2)),
            samples_summed_over_all_phasings=int(self._unphased.sum()),
            sites=sum(part.windows.sites for part in self._parts),
            loci=sum(part.windows.loci for part in self._parts),
        )

    def _read_run(self, run: LinkedRegion, windows: SiteBlockSpool, panel_size: int) -> _Part:
        job, size = self._job, 2 * len(self._target.samples)
        is_trivial = job.method is Method.PCL or not job.model.is_linear
        windowing = Partitioner(self._study.layout(run), self._csd.intervals, () if is_trivial else None)
        in_panel, in_target, watterson = np.zeros(panel_size, bool), np.zeros(size, bool), 0.0
        for piece in self._study.pieces(run, windowing.most_sites(panel_size + size), self._unphased):
            donors = piece.panel if panel_size else piece.target
            watterson += 0 if job.thetas else watterson_sum(donors)
            if panel_size and job.method is Method.PAC:
                donors = np.hstack([donors, piece.target])
            windows.add(windowing.window(piece.positions, donors, piece.target))
            in_panel |= piece.panel.max(axis=0) >= 0
            in_target = piece.exists
        paired = np.column_stack([self._unphased & in_target[::2] & in_target[1::2], 0 * self._unphased]).ravel() > 0
        queries, panel = (np.flatnonzero(present).astype(np.int32) for present in (in_target, in_panel))
        return _Part(windows, HaplotypeRoles(queries, panel, panel_size, paired), watterson)

    def sampled_rows(self) -> Iterator[Sequence[object]]:
        job, grid, parts = self._job, self._grid, []
        advance = self._runtime.stage("sampling histories", len(grid) * len(self._parts))
        for number, (windows, cast, _) in enumerate(self._parts):
            work, procedure = CsdJob(windows, grid, self._workers, advance), importance.Procedure(job.csd)
            parts.append(
                importance.likelihoods(
                    procedure, self._csd.mutation, work, cast, job.stopping, [self._runtime.seed, number]
                )
            )
        note_trust(found := reduce(Estimates.times, parts), self._summary)
        self._summary.facts["proposal"] = str(job.csd)
        yield "theta", "rho", "log_likelihood", "std_error", "ess", "trusted"
        yield from ((*rates, *cells) for rates, cells in zip(grid, estimate_cells(found), strict=True))

    def structured_rows(self, membership: DemeMembership) -> Iterator[Sequence[object]]:
        """Donors are the panel's haplotypes, and then any of the target's."""
        labels = np.repeat(membership.demes, 2)
        self._summary.counts["demes"] = len(membership.names)
        for number, rate in enumerate(self._job.migrations):
            structure = DemeLabels(Demes(membership.sizes, rate), labels, labels[-2 * len(self._target.samples) :])
            header = next(rows := self.rows(structure))
            yield from [(*header, "migration")] * (number == 0)
            yield from ((*row, rate) for row in rows)

    def rows(self, structure: DemeLabels | None = None) -> Iterator[Sequence[object]]:
        job, grid = self._job, self._grid
        orderings = composite.draw_orderings(self._exists(), job.orderings, self._runtime.seed)
        terms = [composite.term_count(job.method, part.cast, len(orderings), bool(structure)) for part in self._parts]
        total = len(grid) * sum(count * part.windows.sites for count, part in zip(terms, self._parts, strict=True))
        advance = self._runtime.stage(f"computing {job.method}", None if job.method is Method.EXACT else total)
        found: Float64 = np.zeros(1)
        for windows, cast, _ in self._parts:
            work = CsdJob(windows, grid, self._workers, advance, structure)
            found = found + composite.log_likelihood(job.method, self._csd, work, cast, orderings)
        if job.method is not Method.CONDITIONAL:
            yield "theta", "rho", "log_likelihood"
            yield from ((*rates, _rounded(value)) for rates, value in zip(grid, found, strict=True))
            return
        yield "theta", "rho", "log_likelihood", "sample", "hap"
        pairs = found.reshape(-1, 2, len(grid))
        pairs[self._unphased, 0] += pairs[self._unphased, 1]
        for (place, rates), query in product(enumerate(grid), self._exists().tolist()):
            if not (query % 2 and self._unphased[query // 2]):
                hap = "both" if self._unphased[query // 2] else query % 2 + 1
                yield *rates, _rounded(found[query, place]), self._target.samples[query // 2], hap

    def _exists(self) -> Int32:
        return np.unique(np.concatenate([part.cast.queries for part in self._parts]))

    @cached_property
    def _grid(self) -> list[ScaledRates]:
        job, fitted = self._job, dict[str, str | float]()
        thetas, rhos = job.thetas, job.rhos
        if not thetas:
            variation = sum(part.watterson for part in self._parts)
            if not variation:
                raise InputError(
                    f"{job.study.reference or self._target.name} has no variation to fit θ to; give --theta"
                )
            thetas = [_two_digits(variation / sum(part.windows.loci for part in self._parts))]
            fitted["theta"] = thetas[0]
        if job.model is CsdName.SD:
            self._summary.facts["csd"] += ", which has no recombination whatever ρ is"
            rhos = rhos or [0.0]
        if not rhos:
            rhos = [_two_digits(self._fit_rho(float(np.median(thetas))))]
            fitted["rho"] = rhos[0]
        self._summary.fits += [fitted] if fitted else []
        return [ScaledRates(*rates) for rates in product(thetas, rhos)]

    def _fit_rho(self, theta: float) -> float:
        parts = [part for part in self._parts if len(part.cast.panel) or len(part.cast.queries) > 1]
        if not parts:
            return 0.0  # a lone haplotype's probability does not depend on it
        self._runtime.stage("fitting ρ")
        every = [(part, number) for part in parts for number in range(len(part.windows))]
        places = np.unique((np.arange(_PILOT_WINDOWS) + 0.5) * len(every) // _PILOT_WINDOWS).astype(int)
        pilots = [(part.windows[number], part.cast) for part, number in (every[place] for place in places)]
        csd = self._csd if self._job.model.is_linear else make_csd(CsdName.SMC, self._csd.mutation)
        rho, is_determined = likeliest_rho(csd, pilots, theta, self._workers)
        if not is_determined:
            self._summary.facts["rho"] = "these data do not determine it; give --rho, and check --data"
        return rho


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")


def _rounded(value: float) -> str:
    return f"{value + 0:.12g}"
