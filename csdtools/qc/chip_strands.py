"""Mend the A/T and C/G SNPs at which chips on different strands were merged into one record.

PLINK's merge stops at other SNPs whose strands differ, but cannot see that these do. Each chip's samples are therefore
judged apart. Where the chips surely disagree, the calls of those that are flipped are turned to the panel's strand.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Int16, Int64
from csdtools.data.haplotypes import MISSING
from csdtools.data.sites import Genotypes
from csdtools.data.store import GenotypeStore
from csdtools.qc.strand import StrandCalls


class ChipStrands(NamedTuple):
    """What the samples of one chip show by themselves, by contig."""

    samples: Int64
    other_strand: dict[str, StrandCalls]
    same_strand: dict[str, StrandCalls]  # Here, `flipped` lists the SNPs that are surely on the panel's strand.


def align_chips(store: GenotypeStore, chips: Sequence[ChipStrands], counts: Counter[str]) -> bool:
    """Say whether any contig was rewritten."""
    is_rewritten = False
    for contig in list(store.contigs):
        judged = [chip for chip in chips if contig in chip.other_strand]
        flipped = {position for chip in judged for position in chip.other_strand[contig].flipped.tolist()}
        if any(flipped.intersection(chip.same_strand[contig].flipped.tolist()) for chip in judged):
            store.rewrite(contig, partial(_aligned, contig, judged, counts))
            is_rewritten = True
    return is_rewritten


def _aligned(contig: str, chips: list[ChipStrands], counts: Counter[str], batch: Genotypes) -> Genotypes:
    """Where chips disagree, the calls of a sample whose own chip leaves the strand in doubt become missing."""
    is_flipped, is_as_panel = np.zeros((2, *batch.unphased.shape), bool)
    for chip in chips:
        is_flipped[:, chip.samples] = chip.other_strand[contig].judge(batch.sites)[0][:, None]
        is_as_panel[:, chip.samples] = chip.same_strand[contig].judge(batch.sites)[0][:, None]
    is_called = batch.calls >= 0
    flips = np.repeat(is_flipped, 2, axis=1) & is_called
    stays = np.repeat(is_as_panel, 2, axis=1) & is_called
    is_split = flips.any(axis=1) & stays.any(axis=1) & (batch.sites.num_alleles == 2)
    if not is_split.any():
        return batch
    is_doubtful = is_split[:, None] & is_called & ~flips & ~stays
    calls: Int16 = np.where(flips & is_split[:, None], 1 - batch.calls, batch.calls)
    calls[is_doubtful] = MISSING
    counts["strand_ambiguous_sites_flipped_for_some_chips"] += int(is_split.sum())
    counts["alleles_of_doubtful_strand_set_missing"] += int(is_doubtful.sum())
    return batch.mended(calls)
