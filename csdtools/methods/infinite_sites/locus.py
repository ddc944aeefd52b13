"""Choose the sequences and sites of an alignment that the model can use, and build their gene tree."""

import numpy as np

from csdtools.base.choices import MOST_SEGREGATING, MOST_SEQUENCES
from csdtools.base.errors import InputError
from csdtools.base.runtime import Summary
from csdtools.data.arrays import Bool, Int8
from csdtools.data.haplotypes import MISSING
from csdtools.methods.infinite_sites.tree import ConflictError, GeneTree
from csdtools.qc.alignment import Alignment

UNKNOWN = "unknown"
REF = "ref"
AA = "aa"


def gene_tree_of(
    alignment: Alignment, root: str, ancestral: Int8 | None, is_masked: Bool, summary: Summary
) -> tuple[GeneTree, list[str]]:
    """Return the tree and the names of its sequences.

    The `root` is UNKNOWN, REF, AA or the name of an outgroup. For AA, `ancestral` has 0 for REF and 1 for an ALT.
    """
    source, contig, names, positions, alleles = alignment
    is_outgroup = np.zeros(len(names), bool)
    if root not in (UNKNOWN, REF, AA):
        is_outgroup[:] = [root in (name, name.removesuffix(".1"), name.removesuffix(".2")) for name in names]
        if not is_outgroup.any():
            raise InputError(f"{source} has no sequence {root} in use; --root takes {UNKNOWN}, {REF}, {AA} or a name")
    is_empty = np.all(alleles < 0, axis=0) & bool(len(alleles))
    summary.counts["sequences_with_no_call"] = int(np.sum(is_empty & ~is_outgroup))
    is_used = ~is_outgroup & ~is_empty
    if not 2 <= is_used.sum() <= MOST_SEQUENCES:
        raise InputError(f"{source} has {is_used.sum():,} sequences in use; give from 2 to {MOST_SEQUENCES:,}")
    outgroup = alleles[:, is_outgroup]
    alleles = alleles[:, is_used]
    high = alleles.max(axis=1, keepdims=True)
    low = np.where(alleles < 0, high, alleles).min(axis=1, keepdims=True)
    root_alleles = np.zeros_like(low) if root == REF else low
    if is_outgroup.any():
        root_alleles = np.where(np.ptp(outgroup, axis=1, keepdims=True), MISSING, outgroup[:, :1])
    elif ancestral is not None:
        root_alleles = np.where(ancestral[:, None] > 0, np.where(low, MISSING, high), ancestral[:, None])
    is_segregating = (low < high).ravel()
    kept = is_segregating.copy()
    for reason, is_faulty in {
        "sites_masked": is_masked,
        "sites_left_out_with_missing_calls": np.any(alleles < 0, axis=1),
        "sites_left_out_with_three_alleles": np.any((alleles != low) & (alleles != high), axis=1),
        "sites_left_out_with_no_ancestral_allele": ((root_alleles != low) & (root_alleles != high)).ravel(),
    }.items():
        summary.counts[reason] = int(np.sum(kept & is_faulty))
        kept &= ~is_faulty
    lost = int(np.sum(is_segregating & ~is_masked & ~kept))
    if lost > max(int(kept.sum()), 1):
        raise InputError(
            f"{source}: {lost:,} of {lost + kept.sum():,} sites have missing calls, three alleles or no ancestral one, "
            "and without them θ would be far too low; leave out the emptiest sequences, or those sites with --mask"
        )
    if kept.sum() > MOST_SEGREGATING:
        raise InputError(f"{source} has over {MOST_SEGREGATING:,} segregating sites; give a shorter locus")
    try:
        tree = GeneTree.build((alleles != root_alleles)[kept], is_rooted=root != UNKNOWN)
    except ConflictError as fault:
        first, second = (f"{contig}:{place}" if contig else place for place in positions[kept][list(fault.sites)])
        raise InputError(
            f"{source} has no perfect phylogeny: sites {first} and {second} fail the four-gamete test"
            f"{'' if root == UNKNOWN else ', with the root as a gamete'}; leave out a site with --mask, or for a "
            "locus that recombines or mutates twice use csd-likelihood"
        ) from None
    return tree, [names[sequence] for sequence in np.flatnonzero(is_used)]
