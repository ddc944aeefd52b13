"""A recombination map of a file: read and phase it, estimate each run of linked sites, and write what was asked for."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from csdtools.base.choices import MapOutput, RhoMethod
from csdtools.base.errors import InputError, UsageError
from csdtools.base.runtime import Runtime, Summary
from csdtools.data.contigs import name_some
from csdtools.io.plots.track import open_plot
from csdtools.io.tables.rates import GeneticMapFile, HotspotTable, RateTable
from csdtools.io.tables.table import open_table
from csdtools.methods.phase.in_place import rephase
from csdtools.methods.recombination.regions import Estimated, RunEstimator
from csdtools.pipelines.inputs import Inputs, StudyFiles, phase_if_needed
from csdtools.qc.linked import Coverage, LinkedStudy

MOST_SAMPLES = {RhoMethod.MAP: 256, RhoMethod.PAC: 32, RhoMethod.LCL: 32, RhoMethod.PCL: 16}
_LEGEND = "95% interval", "estimate", "hotspot"


@dataclass(frozen=True)
class Scale:
    """What turns ρ into cM. One at most is given."""

    mutation_rate: float | None = None
    effective_size: float | None = None
    map_length: float | None = None

    def describe(self) -> str:
        if self.mutation_rate:
            return f"from the mutation rate {self.mutation_rate:g}, with Ne = θ / 4μ"
        if self.effective_size:
            return f"from Ne = {self.effective_size:g}"
        if self.map_length:
            return f"from a map length of {self.map_length:g} cM"
        return "not given; for them, give --mutation-rate, --ne or --map-length"

    def unit(self, theta: float, total: float) -> float | None:
        """The cM/Mb of a ρ of one per base, given the diversity and the sum of ρ over the map."""
        if self.map_length:
            return 1e6 * self.map_length / total
        size = theta / (4 * self.mutation_rate) if self.mutation_rate else self.effective_size
        return 1e8 / (4 * size) if size else None


@dataclass(frozen=True)
class RhoOutputs:
    table: Path
    genetic_map: Path | None = None
    map_layout: MapOutput = MapOutput.PLINK
    hotspots: Path | None = None
    plot: Path | None = None


@dataclass(frozen=True)
class RhoJob:
    study: StudyFiles
    outputs: RhoOutputs
    method: RhoMethod = RhoMethod.MAP
    calibrating: bool = True
    scale: Scale = Scale()
    observed: Coverage = field(default_factory=Coverage)
    most_samples: int | None = None


def estimate_rho(job: RhoJob, runtime: Runtime) -> None:
    _check_options(job)
    summary = runtime.summary
    summary.facts |= {"method": str(job.method), "cM": job.scale.describe()}
    choice = replace(job.study.samples, most=job.most_samples or MOST_SAMPLES[job.method], seed=runtime.seed)
    writer = _Writer(job.outputs, runtime)
    observed, inputs = (
        job.observed,
        Inputs(replace(job.study, samples=choice), runtime),
    )
    given = inputs.read()
    target = given.target
    _check_contigs(job, target.name, list(target.contigs))
    heterozygotes = sum(own.heterozygosities.sum() for own in target.contigs.values()) * len(target.samples)
    phased = phase_if_needed(given, runtime)
    study = LinkedStudy(given, observed, summary)
    if job.scale.mutation_rate and not study.is_sequence:
        raise InputError(
            f"{target.name} was taken for an {study.data_kind}, so its diversity, and cM from "
            "--mutation-rate, would mean nothing; give --ne or --map-length, or if it is sequence --data sequence"
        )
    was_phased_here = bool(2 * phased > heterozygotes)
    summary.counts.update(samples=len(target.samples), samples_not_used=inputs.source.columns - len(target.samples))
    estimator = RunEstimator(study, target, was_phased_here, partial(rephase, runtime=runtime), runtime)
    found = estimator.maps() if job.method is RhoMethod.MAP else estimator.constants(job.method, job.calibrating)
    total = 0.0
    if job.scale.map_length:
        found = iter(whole := list(found))
        total = sum(float(own.rates @ np.diff(own.knots)) for _, own, _ in whole)
    for estimated in found:
        writer.add(estimated, job.scale.unit(estimated.theta, total), summary)
    writer.sum_up(summary)


def _check_options(job: RhoJob) -> None:
    given = [job.scale.mutation_rate, job.scale.effective_size, job.scale.map_length]
    if sum(value is not None for value in given) > 1:
        raise UsageError("give one of --mutation-rate, --ne and --map-length, since each settles the others")
    if job.outputs.genetic_map and not any(given):
        raise UsageError("a genetic map is in cM; with --write-map, give --mutation-rate, --ne or --map-length")
    if job.outputs.hotspots and job.method is not RhoMethod.MAP:
        raise UsageError(f"--method {job.method} gives one rate, which has no hotspots; leave out one of the options")
    if not job.calibrating and job.method is RhoMethod.MAP:
        raise UsageError("--uncalibrated is for the thesis's estimates; give it with --method pac, lcl or pcl")


def _check_contigs(job: RhoJob, name: str, contigs: list[str]) -> None:
    is_shapeit = job.outputs.genetic_map and job.outputs.map_layout is MapOutput.SHAPEIT
    if len(contigs) > 1 and (job.scale.map_length or is_shapeit):
        what = "a map for SHAPEIT" if is_shapeit else "--map-length"
        raise InputError(f"{what} is for one chromosome, and {name} has {name_some(contigs)}; choose with --regions")


class _Writer:
    def __init__(self, outputs: RhoOutputs, runtime: Runtime) -> None:
        self._table = RateTable(runtime.keep(open_table(outputs.table)))
        self._map = outputs.genetic_map and GeneticMapFile(
            runtime.keep(open_table(outputs.genetic_map)), outputs.map_layout
        )
        self._hotspots = outputs.hotspots and HotspotTable(runtime.keep(open_table(outputs.hotspots)))
        self._plot = outputs.plot and runtime.keep(open_plot(outputs.plot, *_LEGEND))
        self._rho = self._centimorgans = self._bases = 0.0

    def add(self, estimated: Estimated, unit: float | None, summary: Summary) -> None:
        contig, found = estimated.contig, estimated.rates
        self._table.add(contig, found.knots, found.rates, (found.lower, found.upper), unit)
        if self._map and unit:
            self._map.add(contig, found.knots, found.rates * unit)
        if self._hotspots:
            self._hotspots.add(contig, found.hotspots)
        if self._plot:
            curves = np.array([found.rates, found.lower, found.upper]) * (unit or 1)
            middles = [(own.start + own.end) / 2 for own in found.hotspots]
            self._plot.add(contig, found.knots, curves, middles, "cM/Mb" if unit else "ρ per base")
        length = float(found.rates @ np.diff(found.knots))
        self._rho, self._bases = self._rho + length, self._bases + float(np.ptp(found.knots))
        self._centimorgans += length * (unit or 0) / 1e6
        summary.counts["hotspots"] += len(found.hotspots)

    def sum_up(self, summary: Summary) -> None:
        whole: dict[str, str | float] = {"mean_rho": float(f"{self._rho / self._bases:.3g}")}
        summary.fits.append(whole | ({"length_cm": float(f"{self._centimorgans:.4g}")} if self._centimorgans else {}))
