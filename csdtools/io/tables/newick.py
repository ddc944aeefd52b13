"""Quote names for Newick, and write gene trees in it."""

import re
from collections.abc import Sequence

from csdtools.io.text.lines import one_line


def label(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z0-9.-]+", text) else "'" + one_line(text).replace("'", "''") + "'"


def gene_tree_text(parents: Sequence[int], homes: Sequence[int], names: Sequence[str]) -> str:
    """Write a tree in which each vertex comes after its parent, one mutation from it. Lengths are in mutations."""
    below: list[list[tuple[str, int]]] = [[] for _ in parents]
    for name, home in zip(names, homes, strict=True):
        below[home].append((label(name), 0))

    def clade(vertex: int) -> str:
        return "(" + ",".join(f"{text}:{length}" for text, length in below[vertex]) + ")"

    for vertex in range(len(parents) - 1, 0, -1):
        text, length = below[vertex][0] if len(below[vertex]) == 1 else (clade(vertex), 0)
        below[parents[vertex]].append((text, length + 1))
    return clade(0) + ";\n"
