"""csd-tmrca --reference: each haplotype's time of absorption into a panel, and its closest donors."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Int64
from csdtools.data.haplotypes import MISSING
from csdtools.inference.csd.composite import HaplotypeRoles
from csdtools.inference.csd.fitting import likeliest_rho, watterson_sum
from csdtools.inference.csd.terms import Partitioner, ScaledRates, SiteBlockSpool
from csdtools.inference.pairwise.regions import Dating, by_position
from csdtools.io.tables.haplotypes import TimeTables
from csdtools.io.tables.table import open_table
from csdtools.methods.coalescence.absorption import CSD, absorptions
from csdtools.pipelines.inputs import Inputs, StudyFiles, note_map, phase_if_needed
from csdtools.qc.linked import LinkedRegion, LinkedStudy


@dataclass(frozen=True)
class _Part:
    contig: str
    positions: Int64
    windows: SiteBlockSpool
    wanted: list[Int64]  # the positions, as sites of each window
    cast: HaplotypeRoles
    watterson: float


def estimate_absorptions(files: StudyFiles, dating: Dating, output: Path, runtime: Runtime) -> None:
    summary = runtime.summary
    note_map(files, runtime)
    dating.note_units(summary)
    table, workers = runtime.keep(open_table(output)), runtime.workers
    given = Inputs(files, runtime).read()
    target, panel = given.target, given.panel
    assert panel
    phase_if_needed(given, runtime)
    study = LinkedStudy(given, dating.observed, summary)
    study.require_sequence("times")
    runtime.stage("building partitions, and fitting θ and ρ")
    file = runtime.scratch()
    read = (_read(dating, study, run, file, 2 * len(panel.panel.samples)) for run in study.runs)
    parts = [part for part in read if len(part.positions) and len(part.cast.queries) and len(part.cast.panel)]
    if not (variation := sum(part.watterson for part in parts)):
        raise InputError(
            f"{target.name} and the reference share no region that varies and has a multiple of {dating.step:,}; "
            "check both, or give a smaller --step"
        )
    theta, longest = (
        variation / sum(own.windows.loci for own in parts),
        max(parts, key=lambda own: own.windows.sites),
    )
    rho, _ = likeliest_rho(CSD, [(longest.windows[len(longest.windows) // 2], longest.cast)], theta, workers)
    summary.fits.append({"theta": float(f"{theta:.3g}"), "effective_rho": float(f"{rho:.3g}")})
    summary.counts.update(samples=len(target.samples))
    tables = TimeTables(table, target.samples, bool(dating.mutation_rate), panel.panel.samples)
    unit = theta / (2 * dating.mutation_rate) if dating.mutation_rate else 1
    for part in parts:
        runtime.stage(f"decoding {part.contig}")
        queries = part.cast.queries
        found = absorptions(part.windows, part.wanted, queries, part.cast.panel, ScaledRates(theta, rho), workers)
        for some, values in by_position(found):
            logs, (donors, shares) = values[..., :3] + np.log(unit), np.split(values[..., 3:], 2, axis=2)
            tables.add_absorptions(part.contig, part.positions[some], queries, logs, donors.astype(np.int32), shares)


def _read(dating: Dating, study: LinkedStudy, run: LinkedRegion, file: IO[bytes], panel_size: int) -> _Part:
    """The positions to report are made sites."""
    positions, windows, wanted, watterson = dating.positions(*run.span), SiteBlockSpool(file), [], 0.0
    windowing, phased = Partitioner(study.layout(run), CSD.intervals), np.zeros_like(study.unphased)
    in_panel, exists = np.zeros(panel_size, bool), phased
    most = windowing.most_sites(panel_size + 2 * len(phased))
    for piece in study.pieces(replace(run, variants=np.union1d(run.variants, positions)), most, phased):
        hidden = run.unobserved.contains(piece.positions)
        piece.target[hidden] = MISSING
        watterson += watterson_sum(piece.panel[~hidden])
        windows.add(windowing.window(piece.positions, piece.panel, piece.target))
        wanted.append(np.flatnonzero(np.isin(piece.positions, positions)))
        in_panel, exists = in_panel | (piece.panel.max(axis=0) >= 0), piece.exists
    queries, donors = (np.flatnonzero(own).astype(np.int32) for own in (exists, in_panel))
    return _Part(
        run.contig, positions, windows, wanted, HaplotypeRoles(queries, donors, panel_size, phased.repeat(2)), watterson
    )
