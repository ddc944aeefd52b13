"""Write a recombination map: as our table, as a genetic map for phasing, and its hotspots as BED.

Knots are one-based, as in VCF. The table and the hotspots are written in BED's coordinates.
"""

from collections.abc import Sequence

import numpy as np

from csdtools.base.choices import MapOutput
from csdtools.data.arrays import Float64, Int64
from csdtools.io.tables.table import Table


class RateTable:
    def __init__(self, table: Table) -> None:
        self._table = table
        table.write([("#chrom", "start", "end", "rho", "cm_per_mb", "lower", "upper")])

    def add(
        self, contig: str, knots: Int64, rho: Float64, cm_per_mb: Float64 | None, lower: Float64, upper: Float64
    ) -> None:
        layout = "\t%d\t%d\t%.4g\t" + ("NA" if cm_per_mb is None else "%.4g") + "\t%.4g\t%.4g"
        columns = [knots[:-1] - 1, knots[1:] - 1, rho, cm_per_mb, lower, upper]
        self._table.write_numbers(contig, layout, [column for column in columns if column is not None])


class HotspotTable:
    def __init__(self, table: Table) -> None:
        self._table = table
        table.write([("#chrom", "start", "end", "rho", "background", "support")])

    def add(self, contig: str, hotspots: Sequence[tuple[int, int, float, float, float]]) -> None:
        if hotspots:
            starts, ends, *measures = map(np.array, zip(*hotspots, strict=True))
            self._table.write_numbers(contig, "\t%d\t%d\t%.4g\t%.4g\t%.3f", [starts - 1, ends - 1, *measures])


class GeneticMapFile:
    def __init__(self, table: Table, layout: MapOutput) -> None:
        self._table = table
        self._layout = layout
        self._last_knot = "", 0
        if layout is MapOutput.SHAPEIT:
            table.write([("pos", "chr", "cM")])

    def add(self, contig: str, knots: Int64, centimorgans: Float64) -> None:
        """A knot at which the last region ended is not written again."""
        new = slice(1 if (contig, knots[0]) == self._last_knot else 0, None)
        self._last_knot = contig, int(knots[-1])
        if self._layout is MapOutput.PLINK:
            self._table.write_numbers(contig, "\t.\t%.10f\t%d", [centimorgans[new], knots[new]])
        else:
            self._table.write_numbers("", f"%d\t{contig.replace('%', '%%')}\t%.10f", [knots[new], centimorgans[new]])
