"""Phase a study for a method that needs haplotypes."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from csdtools.base.runtime import Runtime
from csdtools.data.sites import Genotypes
from csdtools.methods.phase.phaser import PhaseOptions, Phaser
from csdtools.methods.phase.results import PhasedBatch
from csdtools.qc.study import Study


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
