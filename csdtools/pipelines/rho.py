"""Estimate the recombination map of a file, and write what was asked for."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from csdtools.base.choices import MapOutput
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Int8, Int64
from csdtools.io.plots.fit_check import draw_comparisons
from csdtools.io.plots.track import open_plot
from csdtools.io.tables.rates import GeneticMapFile, HotspotTable, RateTable
from csdtools.io.tables.table import open_table
from csdtools.methods.recombination.regions import MOST_SAMPLES, RhoSettings, estimate_rates, require_one_contig
from csdtools.pipelines.inputs import Inputs, StudyFiles, phase_if_needed


@dataclass(frozen=True)
class RhoOutputs:
    table: Path
    genetic_map: Path | None
    map_layout: MapOutput
    hotspots: Path | None
    plot: Path | None


def estimate_rho(
    files: StudyFiles, outputs: RhoOutputs, settings: RhoSettings, most_samples: int | None, runtime: Runtime
) -> None:
    table = RateTable(runtime.keep(open_table(outputs.table)))
    map_file = outputs.genetic_map and GeneticMapFile(runtime.keep(open_table(outputs.genetic_map)), outputs.map_layout)
    hotspot_table = outputs.hotspots and HotspotTable(runtime.keep(open_table(outputs.hotspots)))
    plot = outputs.plot and runtime.keep(open_plot(outputs.plot, "95% interval", "estimate", "hotspot"))
    choice = replace(files.samples, most=most_samples or MOST_SAMPLES[settings.method], seed=runtime.seed)
    inputs = Inputs(replace(files, samples=choice), runtime)
    study = inputs.read_trusted_calls()
    if map_file and outputs.map_layout is MapOutput.SHAPEIT:
        require_one_contig(study, "a map for SHAPEIT")
    regions = estimate_rates(study, settings, runtime, phase=phase_if_needed, rephase=_rephase)
    samples = len(study.target.samples)
    runtime.summary.counts.update(samples=samples, samples_not_used=inputs.source.columns - samples)
    totals = np.zeros(3)  # These are the bases, ρ and cM.
    longest = 0
    for contig, rates, _, check, cm_per_mb, centimorgans in regions:
        table.add(contig, rates.knots, rates.rho, cm_per_mb, rates.lower, rates.upper)
        if map_file and centimorgans is not None:
            map_file.add(contig, rates.knots, centimorgans)
        if hotspot_table:
            hotspot_table.add(contig, rates.hotspots)
        if plot:
            if np.ptp(rates.knots) > longest:
                longest = int(np.ptp(rates.knots))
                plot.footer = partial(draw_comparisons, comparisons=check.comparisons)
            curves = np.array([rates.rho, rates.lower, rates.upper])
            middles = [(hotspot.start + hotspot.end) / 2 for hotspot in rates.hotspots]
            if cm_per_mb is None:
                plot.add(contig, rates.knots, curves, middles, "ρ per base")
            else:
                plot.add(contig, rates.knots, curves * cm_per_mb / rates.rho, middles, "cM/Mb")
        totals += np.array([np.ptp(rates.knots), rates.total_rho, 0 if centimorgans is None else np.ptp(centimorgans)])
        runtime.summary.counts["hotspots"] += len(rates.hotspots)
    bases, rho, length = totals
    overall: dict[str, str | float] = {"mean_rho": float(f"{rho / bases:.3g}")}
    runtime.summary.fits.append(overall | ({"length_cm": float(f"{length:.4g}")} if length else {}))


def _rephase(positions: Int64, alleles: Int8, contigs: Int64, runtime: Runtime) -> Int8:
    from csdtools.methods.phase.simulated import phase_again  # A phased target is spared the time to load this.

    return phase_again(positions, alleles, contigs, runtime)
