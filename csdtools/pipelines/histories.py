"""The likelihood under infinite sites of one locus of a file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import numpy as np

from csdtools.base.choices import MOST_SEGREGATING, MOST_SEQUENCES, HistoryMethod
from csdtools.base.errors import InputError, TooLargeError, UsageError
from csdtools.base.runtime import Runtime, Summary
from csdtools.data.arrays import Bool, Int64
from csdtools.data.contigs import ContigNames
from csdtools.data.regions import Regions
from csdtools.inference.importance_sampling import Stopping
from csdtools.io.tables.newick import gene_tree_text
from csdtools.io.tables.table import open_table
from csdtools.io.text.alignments import Alignment, is_fasta, read_fasta, read_genotypes
from csdtools.io.text.masks import read_bed
from csdtools.io.text.samples import SampleChoice
from csdtools.methods.infinite_sites import graph
from csdtools.methods.infinite_sites.counting import histories_by_root
from csdtools.methods.infinite_sites.curve import likelihood_curve, watterson
from csdtools.methods.infinite_sites.tree import ConflictError, GeneTree
from csdtools.pipelines.sampled import estimate_cells, note_trust

UNKNOWN, REF, AA = "unknown", "ref", "aa"
_QUICK = 0.02  # of the largest graph: the exact method is then as quick as sampling


@dataclass(frozen=True)
class HistoryJob:
    source: Path
    output: Path
    stopping: Stopping
    thetas: Sequence[float] = ()
    method: HistoryMethod | None = None
    root: str = UNKNOWN  # or REF, AA, or the name of an outgroup
    is_fasta: bool = False
    tree: Path | None = None
    mask: Path | None = None
    regions: str | None = None
    samples: SampleChoice = field(default_factory=SampleChoice)


def compute_histories(job: HistoryJob, runtime: Runtime) -> None:
    summary = runtime.summary
    table, workers = runtime.keep(open_table(job.output)), runtime.workers
    newick = runtime.keep(open_table(job.tree)) if job.tree else None
    runtime.stage(f"reading {job.source}")
    alignment = _read(job, summary)
    names, positions, alleles = _two_alleles(job, alignment, summary)
    try:
        tree = GeneTree.build(alleles, job.root != UNKNOWN)
    except ConflictError as fault:
        first, second = (f"{alignment.contig or ''}:{positions[site]}".lstrip(":") for site in fault.sites)
        raise InputError(
            f"{alignment.source} has no perfect phylogeny: sites {first} and {second} fail the four-gamete test"
            f"{', with the root as a gamete' * (job.root != UNKNOWN)}; leave out a site with --mask, or for a "
            "locus that recombines or mutates twice use csd-likelihood"
        ) from None
    if newick:
        newick.write_text(gene_tree_text(tree.parents.tolist(), tree.homes.tolist(), names))
    method = job.method or (HistoryMethod.EXACT if graph.is_small(tree, _QUICK) else HistoryMethod.SD)
    runtime.stage(f"computing {method}")
    thetas, estimates, likeliest = likelihood_curve(tree, job.thetas, method, job.stopping, workers, runtime.seed)
    try:
        histories = f"{Decimal(sum(histories_by_root(tree))):f}"  # str refuses over 4,300 digits
    except TooLargeError as fault:
        histories, summary.facts["histories"] = "NA", str(fault)
    table.write([("theta", "log_likelihood", "std_error", "ess", "histories", "trusted")])
    rows = zip(thetas.tolist(), estimate_cells(estimates), strict=True)
    table.write((theta, *cells[:3], histories, cells[3]) for theta, cells in rows)
    summary.counts.update(sequences=len(names), segregating_sites=tree.sites)
    summary.facts.update(method=str(method), root=job.root, states=f"{Decimal(graph.count_states(tree)):f}")
    summary.fits.append({"theta": float(f"{likeliest:.4g}"), "wattersons_theta": float(f"{watterson(tree):.4g}")})
    note_trust(estimates, summary)


def _read(job: HistoryJob, summary: Summary) -> Alignment:
    if not (job.is_fasta or is_fasta(job.source)):
        return read_genotypes(job.source, job.samples, Regions(job.regions), job.root == AA, summary.counts)
    if job.regions or job.root in (REF, AA):
        raise UsageError("a FASTA file has no REF, AA or regions; give an outgroup as --root, and columns as --mask")
    return read_fasta(job.source, job.samples)


def _two_alleles(job: HistoryJob, alignment: Alignment, summary: Summary) -> tuple[list[str], Int64, Bool]:
    """The sequences, and the sites that can be used. True is derived if the root is known."""
    source, contig, names, positions, alleles, ancestral = alignment
    is_outgroup = np.array([job.root in (name, name.removesuffix(".1"), name.removesuffix(".2")) for name in names])
    is_outgroup &= job.root not in (UNKNOWN, REF, AA)
    if job.root not in (UNKNOWN, REF, AA) and not is_outgroup.any():
        raise InputError(f"{source} has no sequence {job.root} in use; --root takes {UNKNOWN}, {REF}, {AA} or a name")
    is_empty = np.all(alleles < 0, axis=0) & bool(len(alleles))
    summary.counts["sequences_with_no_call"] = int(np.sum(is_empty & ~is_outgroup))
    used = ~is_outgroup & ~is_empty
    outgroup, alleles = alleles[:, is_outgroup], alleles[:, used]
    if not 2 <= used.sum() <= MOST_SEQUENCES:
        raise InputError(f"{source} has {used.sum():,} sequences in use; give from 2 to {MOST_SEQUENCES:,}")
    high = alleles.max(axis=1, keepdims=True)
    low = np.where(alleles < 0, high, alleles).min(axis=1, keepdims=True)
    root = np.zeros_like(low) if job.root == REF else low
    if is_outgroup.any():
        root = np.where(np.ptp(outgroup, axis=1, keepdims=True), -1, outgroup[:, :1])
    elif ancestral is not None:
        root = np.where(ancestral[:, None] > 0, np.where(low, -1, high), ancestral[:, None])
    masked = np.zeros(len(positions), bool)
    if job.mask:
        bed = read_bed(job.mask)
        masked = bed.on(contig or next(iter(bed.names.names)), ContigNames([])).contains(positions)
    kept = (low < high).ravel()
    for reason, faulty in {
        "sites_masked": masked,
        "sites_left_out_with_missing_calls": np.any(alleles < 0, axis=1),
        "sites_left_out_with_three_alleles": np.any((alleles != low) & (alleles != high), axis=1),
        "sites_left_out_with_no_ancestral_allele": ((root != low) & (root != high)).ravel(),
    }.items():
        summary.counts[reason], kept = int(np.sum(kept & faulty)), kept & ~faulty
    lost = int(np.sum((low < high).ravel() & ~masked & ~kept))
    if lost > max(kept.sum(), 1):
        raise InputError(
            f"{source}: {lost:,} of {lost + kept.sum():,} sites have missing calls, three alleles or no ancestral one, "
            "and without them θ would be far too low; leave out the emptiest sequences, or those sites with --mask"
        )
    if kept.sum() > MOST_SEGREGATING:
        raise InputError(f"{source} has over {MOST_SEGREGATING:,} segregating sites; give a shorter locus")
    return [name for name, own in zip(names, used, strict=True) if own], positions[kept], (alleles != root)[kept]
