"""Write the local ancestry of a study."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.data.ancestry import BinAncestry
from csdtools.data.demes import NO_DEME
from csdtools.data.sites import Genotypes
from csdtools.io.plots.figure import open_figure
from csdtools.io.plots.painting import PaintedChromosomes
from csdtools.io.tables.ancestry import TractTable, write_proportions
from csdtools.io.tables.haplotypes import AncestryTable
from csdtools.io.tables.table import open_table
from csdtools.io.text.demes import DemeTable
from csdtools.io.vcf.ancestry import AncestryWriter
from csdtools.io.vcf.writer import VcfOptions, open_vcf
from csdtools.methods.ancestry.segments import TractJoiner
from csdtools.methods.ancestry.study import OneFileAncestry, by_contig, estimate_against_panel, records_of
from csdtools.pipelines.contig_lengths import contig_lengths
from csdtools.pipelines.demes import DemesJob, read_membership
from csdtools.pipelines.inputs import Inputs, StudyFiles, note_map, phase_if_needed
from csdtools.qc.reference_blocks import expand_reference_blocks

_NO_MAP = "1 cM/Mb was assumed"


@dataclass(frozen=True)
class AncestryJob:
    study: StudyFiles
    demes: DemeTable
    output: VcfOptions
    keeps_phase: bool = False
    tracts: Path | None = None
    proportions: Path | None = None
    plot: Path | None = None


def paint_files(job: AncestryJob, runtime: Runtime) -> None:
    note_map(job.study, runtime, _NO_MAP)
    file = runtime.keep(open_vcf(job.output, runtime.workers.count))
    bed = runtime.keep(open_table(job.tracts)) if job.tracts else None
    proportions = runtime.keep(open_table(job.proportions)) if job.proportions else None
    figure = runtime.keep(open_figure(job.plot)) if job.plot else None
    inputs = Inputs(job.study, runtime)
    study = inputs.read_trusted_calls()
    assert study.panel
    membership = read_membership(job.demes, study.panel.panel.samples, study.panel.panel.name)
    expand_reference_blocks(study, runtime.summary.counts)
    phase_if_needed(study, runtime)
    estimate = estimate_against_panel(study, membership, runtime)

    runtime.stage("writing")
    names = study.target.samples, estimate.sources
    header = inputs.source.header()
    writer = AncestryWriter(file, header, contig_lengths(study, header, with_panel_sites=False), *names)
    table = TractTable(bed, *names) if bed else None
    painting = PaintedChromosomes(*names, estimate.proportions) if figure else None
    takers = [taker for taker in (table, painting) if taker]
    joiner = TractJoiner()

    def records() -> Iterator[tuple[str, Genotypes, BinAncestry | None]]:
        """The tracts are gathered on the way."""
        for contig, part in by_contig(study, estimate.windows(job.keeps_phase)):
            if part and takers and (tracts := joiner.add(part)):
                for span in study.scope.spans(contig):
                    for taker in takers:
                        taker.add(tracts.within(span))
            for batch in records_of(study, contig, part):
                runtime.summary.counts["records" if part else "records_with_no_ancestry"] += len(batch.sites)
                yield contig, batch, part

    file.write(runtime.workers.map(lambda task: writer.encode(*task), records()))
    if proportions:
        write_proportions(proportions, *names, estimate.proportions)
    if painting and figure:
        painting.draw(figure)


def write_ancestry(job: DemesJob, step: int, runtime: Runtime) -> None:
    """Write the table of csd-migration, for a file in which some of the samples have demes."""
    note_map(job.files, runtime, _NO_MAP)
    table = runtime.keep(open_table(job.output))
    inputs = Inputs(job.files, runtime)
    membership = read_membership(job.demes, inputs.source.samples, inputs.source.name)
    runtime.summary.counts.update(
        samples=len(membership.demes),
        samples_with_no_deme=int(np.count_nonzero(membership.demes == NO_DEME)),
        demes=len(membership.names),
    )
    study = inputs.read_trusted_calls()
    was_phased = not phase_if_needed(study, runtime)  # The table has no genotypes, so a given phase must stand.
    rows = AncestryTable(table, study.target.samples, membership.names)
    for block in OneFileAncestry(study, job.coverage, membership, runtime).at_steps(step, keeps_phase=was_phased):
        rows.add(*block)
