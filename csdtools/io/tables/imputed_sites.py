"""The table of how well each ALT was imputed."""

from collections.abc import Iterator
from math import isnan

import numpy as np

from csdtools.data.arrays import Bool, Float32
from csdtools.data.markers import MarkerMap
from csdtools.data.quality import ImputationQuality
from csdtools.data.records import ImputedRecords
from csdtools.io.tables.table import as_lines
from csdtools.io.vcf.reader import as_text

COLUMNS = "#chrom", "pos", "id", "ref", "alt", "frequency", "r2", "er2", "typed", "written"


def site_lines(contig: str, records: ImputedRecords, quality: ImputationQuality, written: Bool) -> str:
    sites = MarkerMap(records).sites
    labels = (as_text(label).split("\t") for label in records.labels)
    variants = ((name, ref, alt) for name, ref, alts, _, _ in labels for alt in alts.split(","))
    values = zip(
        _cells(quality.frequency, ".4g"),
        _cells(quality.r2, ".3f"),
        _cells(quality.er2, ".3f"),
        quality.typed.astype(np.int8).tolist(),
        written[sites].astype(np.int8).tolist(),
        strict=True,
    )
    rows = zip(records.positions[sites].tolist(), variants, values, strict=True)
    return as_lines((contig, position, *variant, *numbers) for position, variant, numbers in rows)


def _cells(values: Float32, layout: str) -> Iterator[str]:
    return ("NA" if isnan(value) else format(value, layout) for value in values.tolist())
