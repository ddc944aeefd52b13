"""Convert local trees to Newick, or to a tree sequence. tskit does the formatting, and no file is opened here."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
import tskit

from csdtools.data.arrays import Int64
from csdtools.data.trees import TreeBatch
from csdtools.io.tables.newick import label

_SHORTEST = 1e-4  # tskit allows no branch of length zero, so each is at least this share of the time of its child.


def _add_trees(tables: tskit.TableCollection, batch: TreeBatch, spans: Int64, leaves: Int64) -> None:
    """`spans` is [tree, 2] in the coordinates of the tables, and `leaves` are nodes of theirs."""
    count, size = batch.times.shape
    rows = np.arange(count)[:, None]
    parents = len(tables.nodes) + np.arange(count * size).reshape(count, size)
    roots = np.tile(leaves, (count, 1))  # Each clade's root so far is kept at the place of its first leaf.
    heights = np.zeros((count, size + 1))
    children = np.empty_like(batch.merges)
    times = np.empty_like(batch.times)
    for step, clades in enumerate(batch.merges.swapaxes(0, 1)):
        children[:, step] = roots[rows, clades]
        times[:, step] = np.maximum(batch.times[:, step], heights[rows, clades].max(axis=1) * (1 + _SHORTEST) + 1e-12)
        roots[rows, clades[:, :1]] = parents[:, step, None]
        heights[rows, clades[:, :1]] = times[:, step, None]
    tables.nodes.append_columns(flags=np.zeros(times.size, np.uint32), time=times.ravel())
    left, right = spans.T.repeat(2 * size, axis=1).astype(float)
    tables.edges.append_columns(left, right, parents.repeat(2).astype(np.int32), children.ravel())


def as_newick(batch: TreeBatch, samples: Sequence[str], in_generations: bool) -> list[str]:
    count = len(batch.positions)
    leaves = len(batch.haplotypes)
    tables = tskit.TableCollection(count)
    tables.nodes.set_columns(flags=np.full(leaves, tskit.NODE_IS_SAMPLE, np.uint32), time=np.zeros(leaves))
    _add_trees(tables, batch, np.add.outer(np.arange(count), [0, 1]), np.arange(leaves))
    tables.sort()
    labels = dict(enumerate(label(f"{samples[leaf // 2]}.{leaf % 2 + 1}") for leaf in batch.haplotypes.tolist()))
    decimals = 4 if in_generations else 8
    return [
        tree.as_newick(precision=decimals, node_labels=labels | {tree.root: label(f"{batch.contig}:{position}")})
        for tree, position in zip(tables.tree_sequence().trees(), batch.positions.tolist(), strict=True)
    ]


def as_tree_sequences(
    batches: Iterable[TreeBatch], samples: Sequence[str], in_generations: bool
) -> Iterator[tuple[str, tskit.TreeSequence]]:
    for contig, group in groupby(batches, lambda batch: batch.contig):
        yield contig, as_tree_sequence(group, samples, in_generations)


def as_tree_sequence(batches: Iterable[TreeBatch], samples: Sequence[str], in_generations: bool) -> tskit.TreeSequence:
    """Join the trees of one contig. The coordinates start from zero, so a base is at its position less one."""
    tables = tskit.TableCollection(1)
    tables.time_units = "generations" if in_generations else "coalescent units"
    for described in tables, tables.individuals, tables.nodes:
        described.metadata_schema = tskit.MetadataSchema.permissive_json()
    for name in samples:
        tables.individuals.add_row(metadata={"name": name})
    nodes: dict[int, int] = {}
    for batch in batches:
        tables.metadata = {"contig": batch.contig}
        tables.sequence_length = max(batch.spans[-1, 1] - 1, 1)
        for haplotype in batch.haplotypes.tolist():
            if haplotype not in nodes:
                sample, hap = divmod(haplotype, 2)
                metadata = {"name": samples[sample], "hap": hap + 1}
                nodes[haplotype] = tables.nodes.add_row(tskit.NODE_IS_SAMPLE, individual=sample, metadata=metadata)
        _add_trees(tables, batch, batch.spans - 1, np.array([nodes[leaf] for leaf in batch.haplotypes.tolist()]))
    tables.sort()
    return tables.tree_sequence()
