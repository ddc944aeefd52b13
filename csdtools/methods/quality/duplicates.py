"""Find the samples that repeat others, without comparing all pairs.

Each sample gets a fingerprint: its genotypes at one or two thousand common sites, spread evenly over the study. The
samples are sorted by their alleles at a few of those sites, drawn at random, and only neighbours in that order are
compared in full. An error or a missing call can part two duplicates in one order, but hardly in all of many orders.
"""

import numpy as np

from csdtools.data.arrays import WORD, Float64, Int64, UInt32, pack_words
from csdtools.data.bits import count_by_row, take_columns, transposed
from csdtools.data.haplotypes import ABSENT
from csdtools.data.quality import NOBODY
from csdtools.data.sites import Genotypes
from csdtools.methods.quality.counting import CountedSites, share

_MOST_SITES = 2048
_FEWEST_SITES = 100  # Two samples must both be called at this many.
_COMMON = 0.1
_ORDERS = 128
_CONCORDANT = 0.95  # At common sites, strangers have about 45% of their genotypes in common, and siblings 65%.
_PAIRS_AT_ONCE = 2048


class Fingerprints:
    def __init__(self, samples: int) -> None:
        self._samples = samples
        self._rows: list[UInt32] = []  # Each is a site's bits, as [has the minor or the major allele, sample].
        self._seen = 0
        self._stride = 1

    @property
    def are_telling(self) -> bool:
        return len(self._rows) >= _FEWEST_SITES

    def add(self, batch: Genotypes, counted: CountedSites) -> None:
        """Keep every so many common sites, and halve those that are kept whenever there are too many."""
        frequencies = counted.ref_frequencies()
        is_common = (np.abs(frequencies - 0.5) <= 0.5 - _COMMON) & ~counted.failed
        for site in np.flatnonzero(is_common & (counted.calls.called > self._samples / 4)).tolist():
            if self._seen % self._stride == 0:
                first = batch.calls[site, ::2]
                second = batch.calls[site, 1::2]
                second = np.where(second == ABSENT, first, second)
                carries = np.stack([(first > 0) | (second > 0), (first == 0) | (second == 0)])
                carries &= (first >= 0) & (second >= 0)
                self._rows.append(pack_words(carries if frequencies[site] > 0.5 else carries[::-1]))
                if len(self._rows) > _MOST_SITES:
                    del self._rows[1::2]
                    self._stride *= 2
            self._seen += 1

    def duplicates(self) -> tuple[Int64, Float64]:
        """Give each sample the first earlier one that it repeats, or NOBODY, and their concordance."""
        originals = np.full(self._samples, self._samples)
        concordances = np.full(self._samples, np.nan)
        if self.are_telling:
            minor, major = (transposed(bits, self._samples) for bits in np.stack(self._rows, axis=1))
            random = np.random.default_rng(0)
            for _ in range(_ORDERS):
                sites = random.choice(len(self._rows), WORD, replace=False)
                order = np.argsort(take_columns(minor, sites)[:, 0], kind="stable")
                for start in range(0, self._samples - 1, _PAIRS_AT_ONCE):
                    run = order[start : start + _PAIRS_AT_ONCE + 1]
                    alike = np.flatnonzero(_neighbours_concordance(minor[run], major[run]) >= _CONCORDANT)
                    pairs = np.sort([run[alike], run[alike + 1]], axis=0)
                    np.minimum.at(originals, pairs[1], pairs[0])
            for sample in np.flatnonzero(originals < self._samples).tolist():
                pair = [originals[sample], sample]
                concordances[sample] = _neighbours_concordance(minor[pair], major[pair])[0]
        return np.where(originals < self._samples, originals, NOBODY), concordances


def _neighbours_concordance(minor: UInt32, major: UInt32) -> Float64:
    """Compare each row with the next, where both are called."""
    called = minor | major
    both = called[1:] & called[:-1]
    differing = count_by_row(both & ((minor[1:] ^ minor[:-1]) | (major[1:] ^ major[:-1])))
    compared = count_by_row(both)
    return 1 - share(differing, compared * (compared >= _FEWEST_SITES))
