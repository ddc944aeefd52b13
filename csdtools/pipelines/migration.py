"""Rates of migration of a file: choose its haplotypes and sites, estimate, and write the table and the plot."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice, permutations
from pathlib import Path

import numpy as np

from csdtools.base.choices import MOST_DEMES_IN_PAIRS, Method
from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime, Summary
from csdtools.data.arrays import Float64, Int64
from csdtools.data.demes import NO_DEME
from csdtools.inference.structured.excerpt import Excerpt, SpacedSites, sites_of, varies
from csdtools.io.plots.figure import open_figure
from csdtools.io.plots.surface import Slice, draw_slices
from csdtools.io.tables.table import open_table
from csdtools.methods.migration.differences import counted
from csdtools.methods.migration.estimator import Estimate, Estimator
from csdtools.methods.migration.parameters import HIGHEST, LOWEST, Parameters, from_rates, to_rates
from csdtools.pipelines.structured import Structured, StructuredStudy
from csdtools.qc.duplicates import inbred_and_duplicates

_LEAST_VARIANTS = 50
_PIECES_FOR_REPEATS, _SPARE = 4, 3  # so many times as many samples are looked at as are needed


@dataclass(frozen=True)
class MigrationJob:
    given: Structured
    output: Path
    method: Method = Method.PAC
    fits_sizes: bool = False
    one_rate: bool = False
    calibrating: bool = True
    haplotypes: int | None = None  # of each deme; by default the more demes, the fewer
    sites: int | None = None
    plot: Path | None = None


def estimate_migration(job: MigrationJob, runtime: Runtime) -> None:
    table = runtime.keep(open_table(job.output))
    figure = runtime.keep(open_figure(job.plot)) if job.plot else None
    study = StructuredStudy(job.given, runtime)
    (names, demes, sizes), summary = study.membership, study.summary
    study.linked.require_sequence("rates of migration")
    most_sites = job.sites or int(np.clip(900_000 // len(names) ** 2, 10_000, 100_000))
    chosen = _choose(study, job.haplotypes or int(np.clip(60 // len(names), 4, 20)), runtime.seed)
    sites, seen = _excerpt(study, chosen, most_sites)
    shared = job.one_rate or len(names) > MOST_DEMES_IN_PAIRS
    parameters = Parameters.symmetric(len(names), None if job.fits_sizes else sizes, shared)
    labels = demes[chosen // 2]
    estimator = Estimator(job.method, labels, parameters, most_sites, study.workers, runtime.seed, runtime.stage)
    found = estimator.estimate(sites, seen, job.given.theta, job.given.rho, job.calibrating)
    rates = to_rates(np.array([found.values, found.upper, found.lower])[:, : parameters.rates])
    table.write([("source", "destination", "rate", "lower", "upper")])
    table.write(
        (names[source], names[destination], *map(_text, rates[:, parameters.which[source, destination]]))
        for source, destination in permutations(range(len(names)), 2)
    )
    _summarise(job, summary, names, parameters, found)
    if figure:
        runtime.stage("drawing the likelihood")
        draw_slices(figure, list(_slices(names, parameters, found)))


def _choose(study: StructuredStudy, most: int, seed: int) -> Int64:
    """Up to so many haplotypes of each deme, in order of deme."""
    (names, demes, _), counts = study.membership, study.summary.counts
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(demes != NO_DEME))
    samples = np.concatenate([shuffled[demes[shuffled] == deme][: _SPARE * most] for deme in range(len(names))])
    haplotypes = np.ravel(2 * samples[:, None] + [0, 1])
    pieces = islice(study.pieces(study.longest, counting=False), _PIECES_FOR_REPEATS)
    alleles = np.concatenate([piece.target[:, haplotypes] for piece in pieces])
    called, usable = np.mean(alleles >= 0, axis=0), np.zeros(len(haplotypes), bool)
    for deme in range(len(names)):  # each by itself, or its differences from the others would pass for inbreeding
        own = demes[haplotypes // 2] == deme
        inbred, duplicates = inbred_and_duplicates(alleles[:, own])
        usable[own] = np.column_stack([~duplicates, ~duplicates & ~inbred]).ravel()
        counts.update(
            duplicate_samples_left_out=int(duplicates.sum()), inbred_samples_taken_as_haploid=int(inbred.sum())
        )
    usable &= called > called.max() / 2
    chosen = [haplotypes[usable & (demes[haplotypes // 2] == deme)][:most] for deme in range(len(names))]
    for name, own in zip(names, chosen, strict=True):
        if len(own) < 2:
            raise InputError(
                f"deme {name} lacks two distinct haplotypes that are mostly called; merge it or leave it out"
            )
    counts["haplotypes_used"] = sum(map(len, chosen))
    return np.concatenate(chosen)


def _excerpt(study: StructuredStudy, chosen: Int64, most: int) -> tuple[SpacedSites, Float64]:
    """And the differences per locus over all the sites."""
    excerpt, counts, labels = Excerpt(most), study.summary.counts, study.membership.demes[chosen // 2]
    seen, loci = np.full(1, 1 / len(chosen) ** 2), 0  # a trace, since logs are taken
    for run in study.linked.runs:
        layout, previous = study.linked.layout(run), None
        for piece in study.pieces(run):
            if not piece.exists[chosen].all():
                counts["sites_of_other_ploidy_left_out"] += len(piece.positions)
            elif (kept := varies(alleles := piece.target[:, chosen])).any():
                excerpt.add(sites := sites_of(layout, piece.positions[kept], alleles[kept], previous))
                seen, loci = seen + counted(sites, labels), loci + int(sites.loci.sum())
                previous = int(piece.positions[kept][-1])
    if excerpt.offered < _LEAST_VARIANTS:
        raise InputError(f"{study.name} has {excerpt.offered} variants; give a region with {_LEAST_VARIANTS} at least")
    sites = excerpt.sites()
    counts.update(sites=excerpt.offered, sites_used=len(sites.loci))
    return sites, seen / loci


def _text(rate: float) -> str:
    return "0" if rate < 1.001 * LOWEST else "inf" if rate > 0.999 * HIGHEST else f"{float(f'{rate:.3g}'):g}"


def _summarise(job: MigrationJob, summary: Summary, names: list[str], parameters: Parameters, found: Estimate) -> None:
    summary.facts["method"] = f"{job.method}, {'calibrated by simulation' if job.calibrating else 'uncalibrated'}"
    summary.facts["rates"] = "one for all pairs of demes" if parameters.rates == 1 < len(names) - 1 else "symmetric"
    given = job.given.theta, job.given.rho
    fitted = {name: rate for (name, rate), own in zip(found.rates._asdict().items(), given, strict=True) if own is None}
    if job.fits_sizes:
        fitted |= {
            f"size of {name}": size for name, size in zip(names, parameters.demes(found.values).sizes, strict=True)
        }
    summary.fits += [{name: float(f"{value:.3g}") for name, value in fitted.items()}] if fitted else []


def _slices(names: list[str], parameters: Parameters, found: Estimate) -> Iterator[Slice]:
    """Along each rate, with the others at their likeliest."""
    titles = [f"v between {one} and {other}" for one, other in combinations(names, 2)]
    for number, title in enumerate(titles if len(titles) == parameters.rates else ["v between each two demes"]):
        estimate = to_rates(np.array([found.values, found.upper, found.lower, found.likeliest.values])[:, number])
        rates = np.geomspace(max(estimate.min() / 3, LOWEST), min(estimate.max() * 3, HIGHEST), 13)
        points = np.tile(found.likeliest.values, (len(rates), 1))
        points[:, number] = from_rates(rates)
        yield Slice(title, rates, found.likeliest.height(points), estimate[:3])
