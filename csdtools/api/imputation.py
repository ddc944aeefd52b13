"""Imputation from a reference."""

import numpy as np
from numpy.typing import ArrayLike

from csdtools.api.checks import as_alleles, as_genotypes, as_haplotypes, as_positions
from csdtools.api.phasing import _ALLELES, _map, _num_alleles, _study
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Float32, Int64, UInt8, offsets, ragged_range
from csdtools.data.records import ImputedRecords
from csdtools.data.sites import Sites
from csdtools.data.spans import WHOLE_CONTIG
from csdtools.methods.impute.contig import ContigRun, SharedWork
from csdtools.methods.impute.imputer import Imputer
from csdtools.methods.impute.windows import WindowLimits
from csdtools.methods.phase.in_place import phase_study
from csdtools.methods.phase.results import CERTAIN
from csdtools.qc.intake import UNNAMED_CONTIG, ArrayGenotypes


def impute(
    target: ArrayLike,
    target_positions: ArrayLike,
    reference: ArrayLike,
    positions: ArrayLike,
    *,
    centimorgans: ArrayLike | None = None,
    threads: int = 1,
    seed: int = 1,
) -> Float32:
    """At each of the reference's sites, each haplotype's probability of an allele other than 0, to two decimals.

    The target is haplotypes, or genotypes that are phased first, at some of the reference's positions. The result is
    shaped likewise. `centimorgans` are those of the reference's sites.
    """
    places, typed, given = (
        as_positions(positions),
        as_positions(target_positions, "target_positions"),
        as_alleles(target),
    )
    donors, is_phased = as_haplotypes(reference, "the reference", len(places), _ALLELES), given.ndim != 3
    calls = (
        as_haplotypes(given, "the target", len(typed), _ALLELES)
        if is_phased
        else as_genotypes(given, len(typed), _ALLELES)
    )
    if not np.isin(typed, places).all():
        raise ValueError(f"the reference has no site at {typed[~np.isin(typed, places)][0]}, one of target_positions")
    counts, shared = _num_alleles(donors), np.searchsorted(places, typed)
    counts[shared] = np.maximum(counts[shared], _num_alleles(calls))
    source = ArrayGenotypes.of_haplotypes("the target", Sites.unnamed(typed, counts[shared]), calls, is_phased)
    panel = ArrayGenotypes.of_haplotypes("the reference", Sites.unnamed(places, counts), donors, is_phased=True)
    with Runtime(threads, seed) as runtime:
        study = _study(source, panel, _map(places, centimorgans), runtime)
        assert study.panel
        phase_study(study, runtime)
        writer, imputer = _Dosages(places, 2 * len(source.samples)), Imputer(runtime.workers, seed)
        work = SharedWork(
            study.target, study.panel.panel, imputer, writer, runtime.workers, WindowLimits(), False, runtime
        )
        ContigRun(work, UNNAMED_CONTIG, study.panel.chunks(UNNAMED_CONTIG), study.scope.map_of(UNNAMED_CONTIG)).write(
            [WHOLE_CONTIG]
        )
    found = writer.table
    return found[:, : calls.shape[1]].reshape(len(places), *given.shape[1:])


class _Dosages:
    def __init__(self, positions: Int64, haplotypes: int) -> None:
        self._positions, self.table = positions, np.empty((len(positions), haplotypes), np.float32)

    def encode(self, contig: str, records: ImputedRecords, probabilities: UInt8) -> list[bytes]:
        rows = probabilities[ragged_range(records.first_rows, records.alts)]
        sums = rows if len(rows) == len(records.alts) else np.add.reduceat(rows, offsets(records.alts)[:-1])
        self.table[np.searchsorted(self._positions, records.positions)] = sums / np.float32(CERTAIN)
        return []

    def write(self, pieces: list[bytes]) -> None:
        """Each thread has filled its own rows."""
