"""Read one locus, and write its likelihood under infinite sites."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np

from csdtools.base.choices import MOST_SEQUENCES, HistoryMethod
from csdtools.base.errors import InputError, TooLargeError, UsageError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Int8
from csdtools.data.contigs import ContigNames
from csdtools.inference.importance_sampling import Stopping
from csdtools.io.tables.newick import gene_tree_text
from csdtools.io.tables.table import open_table
from csdtools.io.text.alignments import is_fasta, read_fasta
from csdtools.io.text.masks import read_bed
from csdtools.io.vcf.ancestral import AncestralAlleles
from csdtools.methods.infinite_sites.counting import histories_by_root
from csdtools.methods.infinite_sites.curve import default_method, likelihood_curve, watterson
from csdtools.methods.infinite_sites.graph import count_states
from csdtools.methods.infinite_sites.locus import AA, REF, gene_tree_of
from csdtools.pipelines.inputs import Inputs, StudyFiles
from csdtools.pipelines.sampled import estimate_cells, note_trust
from csdtools.qc.alignment import Alignment, alignment_of


@dataclass(frozen=True, kw_only=True)
class HistoryJob:
    files: StudyFiles
    is_fasta: bool
    mask: Path | None
    root: str
    thetas: Sequence[float]
    method: HistoryMethod | None
    stopping: Stopping
    output: Path
    tree: Path | None


def compute_histories(job: HistoryJob, runtime: Runtime) -> None:
    summary = runtime.summary
    table = runtime.keep(open_table(job.output))
    newick = runtime.keep(open_table(job.tree)) if job.tree else None
    alignment, ancestral = _read(job, runtime)
    is_masked = np.zeros(len(alignment.positions), bool)
    if job.mask:
        bed = read_bed(job.mask)
        contig = alignment.contig or next(iter(bed.names.names))
        is_masked = bed.on(contig, ContigNames([])).contains(alignment.positions)
    tree, names = gene_tree_of(alignment, job.root, ancestral, is_masked, summary)
    if newick:
        newick.write_text(gene_tree_text(tree.parents.tolist(), tree.homes.tolist(), names))
    method = job.method or default_method(tree)
    runtime.stage(f"computing {method}")
    thetas, estimates, likeliest = likelihood_curve(tree, job.thetas, method, job.stopping, runtime)
    try:
        histories = f"{Decimal(sum(histories_by_root(tree))):f}"  # str() refuses a number of over 4,300 digits.
    except TooLargeError as fault:
        histories = "NA"
        summary.facts["histories"] = str(fault)
    table.write([("theta", "log_likelihood", "std_error", "ess", "histories", "trusted")])
    rows = zip(thetas.tolist(), estimate_cells(estimates), strict=True)
    table.write((theta, *cells[:3], histories, cells[3]) for theta, cells in rows)
    summary.counts.update(sequences=len(names), segregating_sites=tree.sites)
    summary.facts.update(method=str(method), root=job.root, states=f"{Decimal(count_states(tree)):f}")
    summary.fits.append({"theta": float(f"{likeliest:.4g}"), "wattersons_theta": float(f"{watterson(tree):.4g}")})
    note_trust(estimates, summary)


def _read(job: HistoryJob, runtime: Runtime) -> tuple[Alignment, Int8 | None]:
    """Return the locus, and its INFO/AA if that is the root."""
    if job.is_fasta or is_fasta(job.files.target):
        if job.files.regions.text or job.root in (REF, AA):
            raise UsageError(
                "a FASTA file has no REF, AA or regions; give an outgroup as --root, and columns as --mask"
            )
        runtime.stage(f"reading {job.files.target}")
        return read_fasta(job.files.target, job.files.samples), None
    inputs = Inputs(job.files, runtime)
    if len(inputs.source.samples) > MOST_SEQUENCES:
        raise InputError(f"{inputs.source.name} has over {MOST_SEQUENCES:,} samples; choose some with --samples-file")
    notes = AncestralAlleles(inputs.source) if job.root == AA else None
    alignment = alignment_of(inputs.read_trusted_calls(notes), runtime.summary)
    if notes and notes.count() and alignment.contig:
        return alignment, notes.at(alignment.contig, alignment.positions).clip(max=1).astype(np.int8)
    return alignment, None
