"""Phasing and imputation. All rates are fitted from the data. Without `centimorgans`, 1 cM/Mb is assumed."""

import numpy as np
from numpy.typing import ArrayLike

from csdtools.api.checks import as_genotypes, as_haplotypes, as_positions
from csdtools.base.choices import DEFAULT_PASSES, MOST_PASSES
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Int8, Int16, Int64
from csdtools.data.genetic_map import ONE_CM_PER_MB, ContigMap
from csdtools.data.scope import Scope
from csdtools.data.sites import Sites
from csdtools.data.spans import WHOLE_CONTIG
from csdtools.methods.phase.contig import ContigPhasing, PhaseWork
from csdtools.methods.phase.known_phase import Sources
from csdtools.methods.phase.phaser import Phaser
from csdtools.methods.phase.windows import PhaseLimits
from csdtools.qc.intake import UNNAMED_CONTIG, ArrayGenotypes
from csdtools.qc.reference import ArrayReference
from csdtools.qc.study import Study, read_study

_ALLELES = 127


def phase(
    genotypes: ArrayLike,
    positions: ArrayLike,
    *,
    reference: ArrayLike | None = None,
    centimorgans: ArrayLike | None = None,
    passes: int = DEFAULT_PASSES,
    threads: int = 1,
    seed: int = 1,
) -> Int8:
    """The genotypes in phase, with missing calls filled. `reference` has haplotypes at the same sites."""
    places = as_positions(positions)
    calls = as_genotypes(genotypes, len(places), _ALLELES)
    if not 1 <= passes <= MOST_PASSES:
        raise ValueError(f"there may be from 1 to {MOST_PASSES} passes")
    donors = None if reference is None else as_haplotypes(reference, "the reference", len(places), _ALLELES)
    counts = _num_alleles(calls) if donors is None else np.maximum(_num_alleles(calls), _num_alleles(donors))
    sites = Sites.unnamed(places, counts)
    panel = None if donors is None else ArrayGenotypes.of_haplotypes("the reference", sites, donors, is_phased=True)
    target = ArrayGenotypes.of_haplotypes("the genotypes", sites, calls, is_phased=False)
    with Runtime(threads, seed) as runtime:
        study = _study(target, panel, _map(places, centimorgans), runtime)
        work = PhaseWork(
            study.target, study.panel, Phaser(passes, True, runtime.workers), Sources(), PhaseLimits(), runtime
        )
        parts = []
        phasing = ContigPhasing(work, UNNAMED_CONTIG, study.scope.map_of(UNNAMED_CONTIG))
        for batch, window, first in phasing.batches([WHOLE_CONTIG], [WHOLE_CONTIG]):
            if window is None:
                raise ValueError("one sample cannot be phased alone; give a reference")
            parts.append(window.calls(batch, first).astype(np.int8))
    return np.concatenate(parts).reshape(len(places), -1, 2)


def _num_alleles(haplotypes: Int8) -> Int16:
    return np.asarray(np.maximum(haplotypes.max(axis=1), 1) + 1, np.int16)


def _map(positions: Int64, centimorgans: ArrayLike | None) -> ContigMap:
    if centimorgans is None:
        return ONE_CM_PER_MB
    values = np.asarray(centimorgans, np.float64)
    if values.shape != positions.shape or not np.all(np.isfinite(values)) or np.any(np.diff(values) < 0):
        raise ValueError("centimorgans must have a value for each position, and never fall")
    return ContigMap(positions.astype(np.float64), values) if len(values) > 1 else ONE_CM_PER_MB


def _study(target: ArrayGenotypes, panel: ArrayGenotypes | None, genetic_map: ContigMap, runtime: Runtime) -> Study:
    return read_study(target, Scope(maps=genetic_map), panel and ArrayReference(panel), runtime)
