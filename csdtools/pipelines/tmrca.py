"""Coalescence times of a file: read it, fit a model to each ploidy, and report on each run of linked sites."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..arrays import Bool, Int32
from ..choices import DataKind, TmrcaReport
from ..errors import InputError, UsageError
from ..formats.pairs import read_pairs
from ..formats.table import open_table
from ..formats.target import Target
from ..formats.time_tables import TimeTables
from ..formats.track_plot import open_plot
from ..genealogy.decoding import all_pairs
from ..genealogy.fitting import fit_model
from ..genealogy.sites import PairSites
from ..genealogy.track import PairModel
from ..rho.history import History
from ..rho.spectrum import Spectrum
from ..threads import Workers
from .inputs import Inputs, Study
from .linked import LinkedStudy, Observed, Run, phase_where_needed
from .monitor import Monitor, Summary
from .tmrca_reports import Reporter
from .two_alleles import Piece

WITHIN, ALL = "within", "all"
_MOST_FOR_ALL = 5000  # samples
_LEAST_VARIANTS = 20
_CALLS_AT_ONCE = 2**22


@dataclass(frozen=True)
class TmrcaJob:
    study: Study
    output: Path
    pairs: str | Path = WITHIN
    report: TmrcaReport = TmrcaReport.TIMES
    step: int = 10_000
    younger_than: float | None = None
    mutation_rate: float | None = None
    plot: Path | None = None
    data: DataKind | None = None
    mask: Path | None = None
    callable_bases: Path | None = None
    threads: int = 1
    seed: int = 1


def estimate_times(job: TmrcaJob, monitor: Monitor) -> Summary:
    if job.report is TmrcaReport.SEGMENTS and not job.younger_than:
        raise UsageError("--report segments lists what is younger than a time; give it with --younger-than")
    if job.report is TmrcaReport.TIMES and job.younger_than:
        raise UsageError("--younger-than is for --report scan or --report segments; give one of them")
    summary = Summary(facts={"map": str(job.study.genetic_map or "none given, so ρ is even")})
    summary.facts["times"] = (
        "generations" if job.mutation_rate else "coalescent units; give --mutation-rate for generations"
    )
    with ExitStack() as stack:
        table, workers = stack.enter_context(open_table(job.output)), stack.enter_context(Workers(job.threads))
        plot = stack.enter_context(open_plot(job.plot, "95% of pairs", "mean")) if job.plot else None
        observed, inputs = Observed(job.data, job.mask, job.callable_bases), Inputs(job.study, stack)
        pairs = _pairs(job.pairs, inputs.source.samples, inputs.source.name)
        target = inputs.read_target(monitor)
        if np.any(pairs[:, 0] // 2 != pairs[:, 1] // 2):
            phase_where_needed(inputs, target, None, workers, job.seed, monitor, summary)
        study = _sequence(inputs, target, observed, summary)
        runs = _Runs(job, study, summary)
        monitor.stage("fitting θ, ρ and the distribution of times")
        models = runs.fit(workers, target.name)
        theta = next(iter(models.values())).theta
        tables = TimeTables(table, target.samples, bool(job.mutation_rate))
        reporter = Reporter(tables, plot, job.report, job.step, job.younger_than, job.mutation_rate, theta, workers)
        for run, exists in zip(study.runs, runs.exist, strict=True):
            own, model = pairs[exists[pairs].all(axis=1)], models.get(int(exists.sum()))
            if model and len(own) and run.reach // job.step > (run.span.first - 1) // job.step:
                advance = monitor.stage(f"decoding {run.contig}", len(own))
                reporter.add(run.contig, runs.read(run, exists), model, own, exists, advance)
                summary.counts["pairs"] = max(summary.counts["pairs"], len(own))
            else:
                summary.counts["regions_with_no_pair_position_or_variation"] += 1
        if not summary.counts["pairs"]:
            raise InputError(
                f"{target.name} has none of the pairs at any multiple of {job.step:,}; for a short region give a "
                "smaller --step, and for haploid samples give --pairs all"
            )
        summary.counts["samples"] = len(target.samples)
    return summary


def _sequence(inputs: Inputs, target: Target, observed: Observed, summary: Summary) -> LinkedStudy:
    is_alone = len(target.samples) == 1
    observed.hides_gaps = not (is_alone and (observed.kind or observed.mask or observed.callable))
    study = LinkedStudy(inputs, target, None, observed, summary)
    if not study.is_sequence:
        raise InputError(
            f"{target.name} was taken for an {summary.facts['data']}, and times need the bases between its "
            "records; if it is sequence, give --data sequence, and --callable for an exome"
        )
    if is_alone and observed.hides_gaps and study.has_long_gaps:
        raise InputError(
            f"{target.name} has one sample, and long stretches with no record, which may be runs of homozygosity or "
            "not sequenced; give --mask or --callable, or --data sequence if every base was seen"
        )
    return study


def _pairs(choice: str | Path, samples: list[str], source: str) -> Int32:
    if isinstance(choice, Path):
        return read_pairs(choice, samples, source)
    if choice == WITHIN:
        return np.arange(2 * len(samples), dtype=np.int32).reshape(-1, 2)
    if len(samples) > _MOST_FOR_ALL:
        raise InputError(f"--pairs all takes {_MOST_FOR_ALL:,} samples at most; choose some with --samples-file")
    return all_pairs(np.arange(2 * len(samples)))


class _Runs:
    """They are read twice, so that memory follows one of them."""

    def __init__(self, job: TmrcaJob, study: LinkedStudy, summary: Summary) -> None:
        self._job, self._study, self._summary = job, study, summary
        self._unit = study.mean_centimorgans() if job.study.genetic_map else None
        self.exist: list[Bool] = []

    def fit(self, workers: Workers, name: str) -> dict[int, PairModel]:
        """By the number of haplotypes that exist, with the best attested first."""
        groups: defaultdict[int, list[tuple[Spectrum, Run, Bool]]] = defaultdict(list)
        for run in self._study.runs:
            spectrum, exists = Spectrum(), np.zeros(0, bool)
            for piece in self._pieces(run):
                spectrum.add(piece.target)
                exists = piece.exists
            groups[int(exists.sum())].append((spectrum, run, exists))
            self.exist.append(exists)
        models, seed = {}, self._job.seed
        for size, group in sorted(groups.items(), key=lambda item: -sum(own.variants for own, _, _ in item[1])):
            spectrum = Spectrum.join(own for own, _, _ in group)
            if spectrum.variants >= _LEAST_VARIANTS:
                folded, called = spectrum.folded(size, np.random.default_rng(seed))
                bases = sum(len((~run.unobserved).within(run.span.first, run.span.last + 1)) for _, run, _ in group)
                _, run, exists = max(group, key=lambda own: own[0].variants)
                history, sites = History.fit(folded, called, bases), self.read(run, exists)
                models[size] = model = fit_model(sites, self._pilot(exists), history, size, workers, seed)
                rates = {"theta": float(f"{model.theta:.3g}"), "rho": float(f"{model.rho:.3g}")}
                self._summary.fits.append({"haplotypes": size, **rates})
                self._summary.counts["sites"] += spectrum.variants
        if not models:
            raise InputError(
                f"{name} has under {_LEAST_VARIANTS} sites that vary, too few to fit; give a longer region"
            )
        return models

    def read(self, run: Run, exists: Bool) -> PairSites:
        layout, start, end = self._study.layout(run, self._unit), run.span.first, run.reach + 1
        knots = np.array([[start, end], [0, end - start]], float)
        if self._unit:
            places = np.append(layout.knots, end)
            knots = np.array([places, np.append(0, np.cumsum(layout.rates * np.diff(places)))])
        pieces = ((own.positions, own.target) for own in self._pieces(run))
        return PairSites.gather(start, end, (~run.unobserved).within(start, run.span.last + 1), knots, pieces, exists)

    def _pieces(self, run: Run) -> Iterator[Piece]:
        return self._study.pieces(run, max(_CALLS_AT_ONCE // (2 * len(self._study.unphased)), 1), self._study.unphased)

    def _pilot(self, exists: Bool) -> Int32:
        """Pairs within samples need no phase. Haploid samples and inbred lines have none that would do."""
        if self._job.pairs != WITHIN and not self._study.unphased.any():
            haplotypes = np.random.default_rng(self._job.seed).permutation(np.flatnonzero(exists))
            return all_pairs(haplotypes[:100])
        whole = np.flatnonzero(exists[::2] & exists[1::2])
        return (
            np.add.outer(2 * whole, [0, 1]).astype(np.int32) if len(whole) else all_pairs(np.flatnonzero(exists)[:100])
        )
