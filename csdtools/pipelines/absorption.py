"""csd-tmrca --reference: each haplotype's time of absorption into a panel, and its closest donors."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Monitor, Summary
from csdtools.base.threads import Workers
from csdtools.data.arrays import Int64
from csdtools.data.haplotypes import MISSING
from csdtools.inference.csd.composite import HaplotypeRoles
from csdtools.inference.csd.fitting import likeliest_rho, watterson_sum
from csdtools.inference.csd.terms import Partitioner, ScaledRates, SiteBlockSpool
from csdtools.inference.pairwise.regions import Dating, by_position, refuse_unless_sequence
from csdtools.io.tables.haplotypes import TimeTables
from csdtools.io.tables.table import open_table
from csdtools.methods.coalescence.absorption import CSD, absorptions
from csdtools.pipelines.inputs import Inputs
from csdtools.qc.linked import LinkedRegion, LinkedStudy, phase_where_needed

_WINDOW_BYTES_IN_MEMORY = 2**25


@dataclass(frozen=True)
class _Part:
    contig: str
    positions: Int64
    windows: SiteBlockSpool
    wanted: list[Int64]  # the positions, as sites of each window
    cast: HaplotypeRoles
    watterson: float


def estimate_absorptions(dating: Dating, output: Path, monitor: Monitor) -> Summary:
    summary = dating.summary()
    with ExitStack() as stack:
        table, workers = stack.enter_context(open_table(output)), stack.enter_context(Workers(dating.threads))
        inputs = Inputs(dating.study, stack)
        target = inputs.read_target(monitor)
        panel = inputs.read_panel(workers, monitor, summary)
        phase_where_needed(inputs, target, panel, workers, dating.seed, monitor, summary)
        study = LinkedStudy(inputs, target, panel, dating.observed, summary)
        refuse_unless_sequence(study, target.name, summary)
        monitor.stage("building partitions, and fitting θ and ρ")
        file = stack.enter_context(tempfile.SpooledTemporaryFile(_WINDOW_BYTES_IN_MEMORY))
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
            monitor.stage(f"decoding {part.contig}")
            queries = part.cast.queries
            found = absorptions(part.windows, part.wanted, queries, part.cast.panel, ScaledRates(theta, rho), workers)
            for some, values in by_position(found):
                logs, (donors, shares) = values[..., :3] + np.log(unit), np.split(values[..., 3:], 2, axis=2)
                tables.add_absorptions(
                    part.contig, part.positions[some], queries, logs, donors.astype(np.int32), shares
                )
    return summary


def _read(dating: Dating, study: LinkedStudy, run: LinkedRegion, file: IO[bytes], panel_size: int) -> _Part:
    """The positions to report are made sites."""
    positions, windows, wanted, watterson = dating.positions(*run.span), SiteBlockSpool(file), [], 0.0
    unit = study.mean_centimorgans() if dating.study.genetic_map else None
    windowing, phased = Partitioner(study.layout(run, unit), CSD.intervals), np.zeros_like(study.unphased)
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
