"""Say how well each ALT of some records was imputed, and choose the records that are good enough."""

import numpy as np

from csdtools._core.bits.alleles import alt_statistics
from csdtools.data.arrays import Bool, UInt8
from csdtools.data.markers import MarkerMap
from csdtools.data.quality import ImputationQuality
from csdtools.data.records import ImputedRecords


def quality_of(records: ImputedRecords, table: UInt8) -> ImputationQuality:
    """The result has a value for each ALT, and one for a record that has none."""
    rows = records.rows
    frequencies, r2 = alt_statistics(records, table)
    typed = np.repeat(records.sources >= 0, records.alts.clip(1))
    er2 = np.full(len(rows), np.nan, np.float32) if records.empirical_r2 is None else records.empirical_r2[rows]
    return ImputationQuality(frequencies[rows], r2[rows], typed, er2)


def reach_r2(records: ImputedRecords, quality: ImputationQuality, least: float) -> Bool:
    """Find the records that are typed, or that have an ALT whose R2 is at least so high."""
    is_good = quality.typed | ~(quality.r2 < np.float32(least))
    return np.asarray(np.logical_or.reduceat(is_good, MarkerMap(records).first[:-1]))
