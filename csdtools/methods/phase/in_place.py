"""Phase a contig of the target for a method that needs haplotypes."""

from collections.abc import Iterator
from dataclasses import replace

from csdtools.base.choices import DEFAULT_PASSES
from csdtools.base.runtime import Monitor, Summary
from csdtools.base.threads import Workers
from csdtools.data.genetic_map import ContigMap
from csdtools.data.sites import Genotypes
from csdtools.data.spans import Span
from csdtools.data.store import GenotypeStore
from csdtools.methods.phase.contig import ContigPhasing, PhaseWork
from csdtools.methods.phase.known_phase import Sources
from csdtools.methods.phase.phaser import Phaser
from csdtools.methods.phase.windows import PhaseLimits
from csdtools.pipelines.inputs import MatchedPanel


def phase_first(
    target: GenotypeStore,
    name: str,
    reaches: list[Span],
    genetic_map: ContigMap,
    panel: MatchedPanel | None,
    workers: Workers,
    seed: int,
    monitor: Monitor,
    summary: Summary,
) -> None:
    """Replace the contig by its phased self, as far as the reaches go. Missing calls stay missing."""
    phaser = Phaser(DEFAULT_PASSES, False, workers)
    work = PhaseWork(target, panel, phaser, Sources(), PhaseLimits(), seed, monitor, summary)

    def phased() -> Iterator[Genotypes]:
        for batch, window, first_marker in ContigPhasing(work, name, genetic_map).batches(reaches, reaches):
            if window:
                loose = batch.unphased_heterozygotes()
                summary.counts["heterozygotes_phased"] += int(loose.sum())
                calls = window.calls(batch, first_marker)
                batch = replace(batch, calls=calls, unphased=batch.unphased & ~loose, phase_sets=None)
            yield batch

    target.put(name, phased())
