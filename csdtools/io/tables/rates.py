"""Write a recombination map: as our table, as a genetic map for phasing, and its hotspots as BED."""

from collections.abc import Iterable

import numpy as np

from csdtools.base.choices import MapOutput
from csdtools.data.arrays import Float64, Int64
from csdtools.io.tables.table import Table


class RateTable:
    """Knots are one-based, as in VCF, and are written as BED's coordinates."""

    def __init__(self, table: Table) -> None:
        self._table = table
        table.write([("#chrom", "start", "end", "rho", "cm_per_mb", "lower", "upper")])

    def add(
        self, contig: str, knots: Int64, rates: Float64, bounds: tuple[Float64, Float64], unit: float | None
    ) -> None:
        """`unit` is the cM/Mb of a ρ of one per base."""
        layout = "\t%d\t%d\t%.4g\t" + ("%.4g" if unit else "NA") + "\t%.4g\t%.4g"
        columns = [knots[:-1] - 1, knots[1:] - 1, rates, *([rates * unit] if unit else []), *bounds]
        self._table.write_numbers(contig, layout, columns)


class HotspotTable:
    def __init__(self, table: Table) -> None:
        self._table = table
        table.write([("#chrom", "start", "end", "rho", "background", "support")])

    def add(self, contig: str, hotspots: Iterable[tuple[int, int, float, float, float]]) -> None:
        if columns := [np.array(column) for column in zip(*hotspots, strict=True)]:
            self._table.write_numbers(
                contig, "\t%d\t%d\t%.4g\t%.4g\t%.3f", [columns[0] - 1, columns[1] - 1, *columns[2:]]
            )


class GeneticMapFile:
    """cM count from zero at a chromosome's first base in the map. Between two regions they rise at the later's mean."""

    def __init__(self, table: Table, layout: MapOutput) -> None:
        self._table, self._layout = table, layout
        self._last: tuple[str | None, int, float] = None, 0, 0.0  # contig, position and cM
        if layout is MapOutput.SHAPEIT:
            table.write([("pos", "chr", "cM")])

    def add(self, contig: str, knots: Int64, centimorgans_per_mb: Float64) -> None:
        centimorgans = np.append(0, np.cumsum(centimorgans_per_mb * np.diff(knots) / 1e6))
        if contig == self._last[0]:
            centimorgans += self._last[2] + (knots[0] - self._last[1]) * centimorgans[-1] / (knots[-1] - knots[0])
        new = slice(int((contig, knots[0]) == self._last[:2]), None)
        self._last = contig, int(knots[-1]), float(centimorgans[-1])
        if self._layout is MapOutput.PLINK:
            self._table.write_numbers(contig, "\t.\t%.10f\t%d", [centimorgans[new], knots[new]])
        else:
            self._table.write_numbers("", f"%d\t{contig.replace('%', '%%')}\t%.10f", [knots[new], centimorgans[new]])
