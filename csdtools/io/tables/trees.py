"""Local trees as Newick, or as a tree sequence. tskit writes both."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np
import tskit

from csdtools.data.arrays import Float64, Int32, Int64
from csdtools.io.outputs import open_output
from csdtools.io.tables.newick import label
from csdtools.io.tables.table import Table, open_table

_SHORTEST = 1e-4  # of a branch, over the time of its child; tskit allows none of no length


class TreeFile(Protocol):
    def add(self, contig: str, spans: Int64, haplotypes: Int64, merges: Int32, times: Float64) -> None:
        """`spans` is [tree, 3]: its position, and the first position and the end of the stretch that it stands for."""


def _add_trees(tables: tskit.TableCollection, spans: Int64, leaves: Int64, merges: Int32, times: Float64) -> None:
    """`spans` is [tree, 2], and `leaves` are nodes."""
    count, size = times.shape
    rows, parents = np.arange(count)[:, None], len(tables.nodes) + np.arange(times.size).reshape(count, size)
    nodes, heights = np.tile(leaves, (count, 1)), np.zeros((count, size + 1))
    children, raised = np.empty_like(merges), np.empty_like(times)
    for step, clades in enumerate(merges.swapaxes(0, 1)):
        children[:, step] = nodes[rows, clades]
        raised[:, step] = np.maximum(times[:, step], heights[rows, clades].max(axis=1) * (1 + _SHORTEST) + 1e-12)
        nodes[rows, clades[:, :1]], heights[rows, clades[:, :1]] = parents[:, step, None], raised[:, step, None]
    tables.nodes.append_columns(flags=np.zeros(times.size, np.uint32), time=raised.ravel())
    left, right = spans.T.repeat(2 * size, axis=1).astype(float)
    tables.edges.append_columns(left, right, parents.repeat(2).astype(np.int32), children.ravel())


class _Newick:
    def __init__(self, table: Table, samples: Sequence[str], in_generations: bool) -> None:
        self._table, self._decimals = table, 4 if in_generations else 8
        self._labels = [label(f"{name}.{hap}") for name in samples for hap in (1, 2)]

    def add(self, contig: str, spans: Int64, haplotypes: Int64, merges: Int32, times: Float64) -> None:
        tables = tskit.TableCollection(len(spans))
        tables.nodes.set_columns(flags=np.full(len(haplotypes), tskit.NODE_IS_SAMPLE, np.uint32), time=0.0 * haplotypes)
        _add_trees(tables, np.add.outer(np.arange(len(spans)), [0, 1]), np.arange(len(haplotypes)), merges, times)
        tables.sort()
        labels = {node: self._labels[haplotype] for node, haplotype in enumerate(haplotypes.tolist())}
        lines = (
            tree.as_newick(precision=self._decimals, node_labels=labels | {tree.root: label(f"{contig}:{position}")})
            for tree, position in zip(tables.tree_sequence().trees(), spans[:, 0].tolist(), strict=True)
        )
        self._table.write_text("".join(line + "\n" for line in lines))


class _Sequence:
    """Of one contig. Its coordinates start from zero, so a base is at its position less one."""

    def __init__(self, samples: Sequence[str], in_generations: bool) -> None:
        self.tables = tables = tskit.TableCollection(1)
        tables.time_units = "generations" if in_generations else "coalescent units"
        tables.metadata_schema = tables.individuals.metadata_schema = tskit.MetadataSchema.permissive_json()
        tables.nodes.metadata_schema = tskit.MetadataSchema.permissive_json()
        self._samples, self._nodes = samples, dict[int, int]()
        for name in samples:
            tables.individuals.add_row(metadata={"name": name})

    def add(self, contig: str, spans: Int64, haplotypes: Int64, merges: Int32, times: Float64) -> None:
        tables = self.tables
        tables.metadata, tables.sequence_length = {"contig": contig}, max(spans[-1, 2] - 1, 1)
        for haplotype in haplotypes.tolist():
            if haplotype not in self._nodes:
                sample, hap = divmod(haplotype, 2)
                named = {"name": self._samples[sample], "hap": hap + 1}
                self._nodes[haplotype] = tables.nodes.add_row(tskit.NODE_IS_SAMPLE, individual=sample, metadata=named)
        _add_trees(tables, spans[:, 1:] - 1, np.array([self._nodes[own] for own in haplotypes.tolist()]), merges, times)


def is_tree_sequence(path: Path) -> bool:
    return path.suffix.lower() == ".trees"


@contextmanager
def open_trees(path: Path, samples: Sequence[str], in_generations: bool) -> Iterator[TreeFile]:
    if is_tree_sequence(path):
        with open_output(path) as output:
            yield (sequence := _Sequence(samples, in_generations))
            sequence.tables.sort()
            sequence.tables.tree_sequence().dump(output.file)
    else:
        with open_table(path) as table:
            yield _Newick(table, samples, in_generations)
