"""Phase a study for a method that needs haplotypes."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Int8, Int64
from csdtools.data.scope import Scope
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import WHOLE_CONTIG
from csdtools.methods.phase.phaser import PhaseOptions, Phaser
from csdtools.methods.phase.results import PhasedBatch
from csdtools.qc.intake import UNNAMED_CONTIG, ArrayGenotypes
from csdtools.qc.study import Study, read_study


def phase_study(study: Study, runtime: Runtime) -> int:
    """Replace each contig that needs it by its phased self, and return the number of heterozygotes that were phased.

    Missing calls stay missing.
    """
    count = 0

    def counted(batches: Iterable[PhasedBatch]) -> Iterator[Genotypes]:
        nonlocal count
        for batch in batches:
            if batch.window:
                count += int(batch.original.unphased_heterozygotes().sum())
            yield batch.genotypes()

    if contigs := study.contigs_to_phase():
        phaser = Phaser(study, PhaseOptions(keep_missing=True), runtime)
        for contig, batches in groupby(phaser.batches(contigs, study.reaches), attrgetter("contig")):
            study.target.put(contig, counted(batches))
    runtime.summary.counts["heterozygotes_phased"] += count
    return count


def rephase(positions: Int64, alleles: Int8, runtime: Runtime) -> Int8:
    """Forget the phase of simulated [site, haplotype] alleles and infer it, so that it has a real sample's errors."""
    paired = alleles.shape[1] // 2 * 2
    genotypes = alleles.copy()
    genotypes[:, :paired] = np.sort(alleles[:, :paired].reshape(len(alleles), -1, 2)).reshape(len(alleles), -1)
    sites = Sites.unnamed(positions, np.full(len(positions), 2, np.int16))
    source = ArrayGenotypes.of_haplotypes("a simulation", sites, genotypes, is_phased=False)
    with Runtime(runtime.workers.count, runtime.seed) as quiet:
        study = read_study(source, Scope(), None, quiet)
        phase_study(study, quiet)
        return study.target.genotypes(UNNAMED_CONTIG, WHOLE_CONTIG).calls[:, : alleles.shape[1]].astype(np.int8)
