"""The tables of csd-ancestry: tracts as BED, and each sample's proportions."""

from collections.abc import Sequence

import numpy as np

from csdtools.data.ancestry import Tracts
from csdtools.data.arrays import Float64
from csdtools.io.tables.table import Table


class TractTable:
    def __init__(self, table: Table, samples: Sequence[str], sources: Sequence[str]) -> None:
        self._table = table
        self._samples = samples
        self._sources = sources
        table.write([("#chrom", "start", "end", "sample", "hap", "source", "probability")])

    def add(self, tracts: Tracts) -> None:
        columns = zip(*(column.tolist() for column in tracts[1:]), strict=True)
        self._table.write(
            (
                tracts.contig,
                start - 1,
                end - 1,
                self._samples[hap // 2],
                hap % 2 + 1,
                self._sources[source],
                f"{mean:.3f}",
            )
            for start, end, hap, source, mean in columns
        )


def write_proportions(table: Table, samples: Sequence[str], sources: Sequence[str], proportions: Float64) -> None:
    table.write([("sample", *sources)])
    table.write(
        (sample, *("NA" if np.isnan(share) else f"{share:.4f}" for share in shares))
        for sample, shares in zip(samples, proportions.tolist(), strict=True)
    )
