"""Genetic maps, in the layouts that users have."""

from pathlib import Path

import numpy as np

from csdtools.base.choices import MapFormat
from csdtools.base.errors import InputError
from csdtools.data.arrays import Bool, Int64
from csdtools.data.contigs import ContigNames, name_some
from csdtools.data.genetic_map import ContigMap
from csdtools.io.text.map_layouts import ROLES, Roles, plausible_formats, roles_from_header
from csdtools.io.text.numbers import NumberTable


class GeneticMap:
    """A map file. Chromosomes are parsed when asked for, and a map without a chromosome column serves one contig."""

    def __init__(self, path: Path, layout: MapFormat | None = None) -> None:
        self._path = path
        self._table = NumberTable(path)
        self._roles = ROLES[layout] if layout else roles_from_header(self._table.header) or self._guess_roles()
        if len(self._roles) > self._table.width:
            raise InputError(f"{path} has {self._table.width} columns, too few for --map-format {layout}")
        self._parts = self._table.parts(self._roles.index("chr") if "chr" in self._roles else None)
        self._names = ContigNames(self._parts)
        # A map of one chromosome is parsed at once, so that its faults are reported before any work is done.
        self._parsed = {name: self._parse(name) for name in self._parts if len(self._parts) == 1}
        self._served: str | None = None

    def for_contig(self, contig: str, siblings: ContigNames | None = None) -> ContigMap:
        name = "" if "" in self._parts else self._names.find(contig, siblings)
        if name is None:
            raise InputError(
                f"{self._path} has no map for chromosome {contig}, only for {name_some(self._parts)}; "
                "give a map that has it, or choose chromosomes with --regions"
            )
        if not name:
            if self._served not in (None, contig):
                raise InputError(
                    f"{self._path} names no chromosome, and is needed for both {self._served} and {contig}; "
                    "choose one with --regions"
                )
            self._served = contig
        if name not in self._parsed:
            self._parsed[name] = self._parse(name)
        contig_map = self._parsed[name]
        if contig_map.centimorgans[-1] == contig_map.centimorgans[0]:
            raise InputError(
                f"{self._path} gives chromosome {contig} no genetic length; give a real map, or leave out --map"
            )
        return contig_map

    def _guess_roles(self) -> Roles:
        layouts = plausible_formats(self._table.first_columns())
        if len(layouts) == 1:
            return ROLES[layouts[0]]
        if layouts:
            raise InputError(f"{self._path} could be a {' or a '.join(layouts)} map; say which with --map-format")
        raise InputError(
            f"{self._path} is not a genetic map in a known layout, with positions and cM that rise; "
            f"if it is one of {', '.join(MapFormat)}, say which with --map-format"
        )

    def _parse(self, name: str) -> ContigMap:
        """Use positions with their cM if the map has them, or else intervals with their rates."""
        needed = ["bp", "cm"] if {"bp", "cm"} <= set(self._roles) else ["start", "end", "rate", "per_bp"]
        columns = [self._roles.index(role) for role in needed if role in self._roles]
        values, lines = self._table.numbers(self._parts[name], columns)
        if len(columns) == 2:
            is_placed = (values[0] > 0) | ((values[0] == 0) & (np.maximum.accumulate(values[0]) <= 0))
            is_placed[-1] |= not is_placed.any()
            positions, centimorgans = values[:, is_placed]  # PLINK gives unplaced markers a position of 0 or less.
            if "rate" in self._roles and not centimorgans.any():
                rates = self._table.numbers(self._parts[name], [*columns, self._roles.index("rate")])[0][2, is_placed]
                self._refuse(rates < 0, lines[is_placed], "the rate is negative; correct or remove the line")
                centimorgans = np.append(0, np.cumsum(rates[:-1] * np.diff(positions) / 1e6))
            lines = lines[is_placed]
            self._refuse(np.diff(positions) < 0, lines[1:], "the position falls; sort the map by position")
            self._refuse(np.diff(centimorgans) < 0, lines[1:], "the cM value falls; correct or remove the line")
            last_of_each = np.append(np.diff(positions) > 0, True)
            return ContigMap(positions[last_of_each], centimorgans[last_of_each])
        distinct = np.append(True, np.diff(values[:2]).any(axis=0))
        starts, ends, rates = values[:, distinct]
        lines = lines[distinct]
        self._refuse(ends < starts, lines, "the interval ends before it starts; correct or remove the line")
        self._refuse(starts[1:] < ends[:-1], lines[1:], "the interval overlaps or precedes the last; sort the map")
        self._refuse(rates < 0, lines, "the rate is negative; correct or remove the line")
        gains = (ends - starts) * rates * (1e-6 if "rate" in self._roles else 100)
        # Gaps between the intervals have the mean rate.
        between = np.append(0, starts[1:] - ends[:-1]) * gains.sum() / max(np.sum(ends - starts), 1)
        positions, first = np.unique(np.column_stack([starts, ends]), return_index=True)
        return ContigMap(positions, np.cumsum(np.column_stack([between, gains]))[first])

    def _refuse(self, faults: Bool, lines: Int64, message: str) -> None:
        if faults.any():
            raise InputError(f"{self._path} line {lines[np.argmax(faults)]}: {message}")
