"""Group a sample's bases by the molecule that they were read from, for the kernel in reads.pyx."""

from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Float32, Int32, Int64, UInt8, offsets
from csdtools.data.read_bases import ReadBases, snp_keys
from csdtools.data.sites import Sites, is_informative
from csdtools.methods.impute.reads.layout import COLUMNS, LOCI_PER_WORD, LocusLayout
from csdtools.qc.likelihoods import IMPOSSIBLE

# The kernel allows no recombination within a molecule. So one is cut where words meet, and at multiples of these cM.
_LONGEST_PIECE = 0.05


class Molecules(NamedTuple):
    """The tied molecules come first, in the order of their loci. Each lists its common rows before its rare ones."""

    first_tied: Int32  # [locus], and then their number
    first_base: Int32  # [molecule], and then the number of bases
    rows: Int32  # This and the next two have a value for each base.
    columns: Int32  # This is -1 for a rare row.
    shares: Float32  # This is the base's chance given the row's allele, over the sum of its chances given either.
    untied_likelihoods: UInt8  # [row, copies] is what common rows have left, without the tied molecules.


class MoleculeFinder:
    def __init__(self, layout: LocusLayout, sites: Sites) -> None:
        self._panel = layout.panel
        keys = snp_keys(sites)
        self._order = np.argsort(keys, kind="stable")
        self._keys = keys[self._order]
        self._loci = len(layout.centimorgans)
        self._row_loci = np.repeat(np.arange(self._loci), np.diff(layout.first_row))
        used = np.flatnonzero(layout.column_rows >= 0)
        self._row_columns = np.full(len(self._row_loci), -1, np.int32)
        self._row_columns[layout.column_rows[used]] = used
        is_cut = np.diff(layout.centimorgans // _LONGEST_PIECE, prepend=0) > 0
        is_cut[::LOCI_PER_WORD] = True
        self._row_pieces = np.cumsum(is_cut)[self._row_loci]

    def find(self, bases: ReadBases, likelihoods: UInt8) -> Molecules:
        """The `likelihoods` of [row, copies] are those of the same bases, except where a call is sure."""
        rows, molecules, shares = self._at_rows(bases, likelihoods)
        pieces = self._row_pieces[rows] << 32 | molecules
        order = np.lexsort((rows, self._row_columns[rows] < 0, pieces))
        rows = rows[order]
        shares = shares[order]
        pieces = pieces[order]
        columns = self._row_columns[rows]
        # Two molecules may have one number by chance. They then part where a row is repeated.
        is_first = (np.diff(pieces, prepend=-1) != 0) | (np.diff(rows, prepend=-1) == 0)
        starts = np.flatnonzero(is_first)
        numbers = np.cumsum(is_first) - 1
        sizes = np.bincount(numbers)
        common_counts = np.bincount(numbers[columns >= 0], minlength=len(sizes))
        is_tied = common_counts > 1
        loci = np.where(is_tied, columns[starts + common_counts // 2] // COLUMNS, self._loci)

        kept = np.flatnonzero((common_counts > 0) & (sizes > 1))
        kept = kept[np.argsort(loci[kept], kind="stable")]
        first_base = offsets(sizes[kept])
        listed = np.repeat(starts[kept] - first_base[:-1], sizes[kept]) + np.arange(first_base[-1])
        first_tied = np.searchsorted(loci[kept], np.arange(self._loci + 1))
        is_common = columns >= 0
        untied = is_common & ~is_tied[numbers]
        left = _likelihoods_left(likelihoods, rows[is_common & ~untied], rows[untied], shares[untied])
        indices = (values.astype(np.int32) for values in (first_tied, first_base, rows[listed], columns[listed]))
        return Molecules._make([*indices, shares[listed], left])

    def _at_rows(self, bases: ReadBases, likelihoods: UInt8) -> tuple[Int64, Int64, Float32]:
        """Keep the bases at the window's rows where the sample may be heterozygous."""
        places = np.searchsorted(self._keys, bases.snps).clip(max=len(self._keys) - 1)
        inside = np.flatnonzero(self._keys[places] == bases.snps)
        sites = self._order[places[inside]]
        rows = self._panel.first_row[sites]
        shares = bases.alt_shares[inside]
        shares = np.where(self._panel.major[sites] > 0, 1 - shares, shares)
        tells = (is_informative(likelihoods) & (likelihoods[:, 1] < IMPOSSIBLE))[rows]
        return rows[tells], bases.molecules[inside[tells]].astype(np.int64), shares[tells]


def _likelihoods_left(likelihoods: UInt8, tied_rows: Int64, rows: Int64, shares: Float32) -> UInt8:
    """Weigh the tied rows again, from only these other bases. A sure heterozygote stays as it is."""
    changed = np.unique(tied_rows[likelihoods[tied_rows, ::2].min(axis=1) < IMPOSSIBLE])
    chances = 1 - shares, np.full(len(shares), 0.5), shares
    phreds = np.transpose([np.bincount(rows, -10 * np.log10(chance), len(likelihoods))[changed] for chance in chances])
    left = likelihoods.copy()
    left[changed] = (phreds - phreds.min(axis=1, keepdims=True)).round().clip(max=IMPOSSIBLE)
    return left
