"""Phase a study for a method that needs haplotypes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from csdtools.base.choices import DEFAULT_PASSES
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Int8, Int64
from csdtools.data.scope import Scope
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import WHOLE_CONTIG
from csdtools.methods.phase.contig import ContigPhasing, PhaseWork
from csdtools.methods.phase.known_phase import Sources
from csdtools.methods.phase.phaser import Phaser
from csdtools.methods.phase.windows import PhaseLimits
from csdtools.qc.intake import UNNAMED_CONTIG, ArrayGenotypes
from csdtools.qc.study import Study, read_study


def phase_study(study: Study, runtime: Runtime) -> int:
    """Replace each contig that needs it by its phased self, and return the number of heterozygotes that were phased.

    Missing calls stay missing.
    """
    phaser = Phaser(DEFAULT_PASSES, False, runtime.workers)
    work = PhaseWork(study.target, study.panel, phaser, Sources(), PhaseLimits(), runtime)
    count = 0

    def phased(name: str) -> Iterator[Genotypes]:
        nonlocal count
        reaches = study.reaches(name)
        for batch, window, first_marker in ContigPhasing(work, name, study.scope.map_of(name)).batches(
            reaches, reaches
        ):
            if window:
                loose = batch.unphased_heterozygotes()
                count += int(loose.sum())
                calls = window.calls(batch, first_marker)
                batch = replace(batch, calls=calls, unphased=batch.unphased & ~loose, phase_sets=None)
            yield batch

    for name in study.contigs_to_phase():
        study.target.put(name, phased(name))
    runtime.summary.counts["heterozygotes_phased"] += count
    return count


def rephase(positions: Int64, alleles: Int8, runtime: Runtime) -> Int8:
    """Forget the phase of simulated [site, haplotype] alleles and infer it, so that it has a real sample's errors."""
    paired = alleles.shape[1] // 2 * 2
    genotypes = alleles.copy()
    genotypes[:, :paired] = np.sort(alleles[:, :paired].reshape(len(alleles), -1, 2)).reshape(len(alleles), -1)
    sites = Sites.unnamed(positions, np.full(len(positions), 2, np.int16))
    with Runtime(runtime.workers.count, runtime.seed) as quiet:
        study = read_study(ArrayGenotypes.of_haplotypes("a simulation", sites, genotypes, False), Scope(), None, quiet)
        phase_study(study, quiet)
        return study.target.genotypes(UNNAMED_CONTIG, WHOLE_CONTIG).calls[:, : alleles.shape[1]].astype(np.int8)
