"""Local ancestry of a file, a window at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Int32, Int64
from csdtools.data.demes import NO_DEME
from csdtools.inference.csd.fitting import watterson_sum
from csdtools.inference.structured.excerpt import SpacedSites, join, sites_of
from csdtools.inference.structured.surface import CSD
from csdtools.io.tables.haplotypes import AncestryTable
from csdtools.io.tables.table import open_table
from csdtools.methods.ancestry.posterior import Ancestry
from csdtools.pipelines.structured import Structured, StructuredStudy
from csdtools.qc.linked import LinkedRegion

_CORE, _FLANK = 2**15, 2**12  # sites
_CALLS_IN_CORE = 2**27


class _Window(NamedTuple):
    positions: Int64
    sites: SpacedSites
    present: Int32
    last: int  # the last position that it reports


def infer_ancestry(job: Structured, output: Path, step: int, runtime: Runtime) -> None:
    table = runtime.keep(open_table(output))
    study = StructuredStudy(job, runtime)
    (names, demes, sizes), summary = study.membership, study.summary
    labels = np.repeat(np.where(demes == NO_DEME, np.int8(len(names)), demes), 2)
    ancestry, rows = Ancestry(labels, sizes, study.workers), AncestryTable(table, study.samples, names)

    def has_donors(window: _Window) -> bool:
        return len(np.unique(window.present[labels[window.present] < len(names)] // 2)) > 1

    runtime.stage("fitting the rates")
    _, sites, present, _ = pilot = next(_windows(study, study.longest, counting=False))
    if not has_donors(pilot) or not (diversity := watterson_sum(sites.alleles) / int(sites.loci.sum())):
        raise InputError(f"{study.name} lacks variants in samples that have demes; check {job.demes.path}")
    point = ancestry.fit(sites.window(CSD.intervals), present, diversity, job.theta, job.rho)
    fitted = {**point.rates._asdict(), "migration": point.demes.migration[0, 1]}
    summary.fits.append({name: float(f"{value:.2g}") for name, value in fitted.items()})
    for run in study.linked.runs:
        first, advance = run.span.first, runtime.stage(f"decoding {run.contig}", run.reach - run.span.first + 1)
        for window in filter(has_donors, _windows(study, run)):
            if len(wanted := np.arange(first + -first % step, window.last + 1, step)):
                nearest = np.interp(wanted, window.positions, np.arange(len(window.positions))).round().astype(int)
                found = ancestry.decode(point, window.sites.window(CSD.intervals), window.present, nearest)
                rows.add(run.contig, wanted, window.present, np.stack(list(found), axis=1))
                summary.counts["positions"] += len(wanted)
            advance(window.last + 1 - first)
            first = window.last + 1
    if not summary.counts["positions"]:
        raise InputError(f"{study.name} does not reach over a multiple of {step:,}; give a smaller --step")


def _windows(study: StructuredStudy, run: LinkedRegion, counting: bool = True) -> Iterator[_Window]:
    """Each has flanks that it shares with its neighbours."""
    core = int(np.clip(_CALLS_IN_CORE // (2 * len(study.samples)), _FLANK, _CORE))
    layout, positions, parts = study.linked.layout(run), np.empty(0, np.int64), list[SpacedSites]()
    for piece in study.pieces(run, counting):
        if len(positions) >= core + _FLANK * 2:
            whole = join(parts)
            yield _Window(positions, whole, _present(whole), int(positions[-_FLANK]))
            positions, parts = positions[-2 * _FLANK :], [whole.take(slice(-2 * _FLANK, None))]
        parts.append(sites_of(layout, piece.positions, piece.target, int(positions[-1]) if parts else None))
        positions = np.append(positions, piece.positions)
    if parts:
        yield _Window(positions, whole := join(parts), _present(whole), run.reach)


def _present(sites: SpacedSites) -> Int32:
    return np.flatnonzero(sites.alleles.max(axis=0) >= 0).astype(np.int32)
