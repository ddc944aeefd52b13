"""Decode one sample in one window. The kernels in reads.pyx and scanning.pyx explain the steps."""

from itertools import count
from typing import NamedTuple

import numpy as np

from csdtools._core.hmm import reads, scanning
from csdtools.data.arrays import Bool, Float32, Int32, UInt8, UInt32
from csdtools.methods.impute.reads.candidates import Candidates, scanned_at_once
from csdtools.methods.impute.reads.chain import ReadChain
from csdtools.methods.impute.reads.layout import SLOT_MULTIPLE, LocusLayout
from csdtools.methods.impute.reads.molecules import Molecules

type Donors = tuple[Int32, Float32]  # They come as [segment, slot], with their weights.

_SLOTS = 256
_SWEEPS = 2, 3, 4, 5  # Donors are chosen so many times, and each choice serves so many sweeps over both haplotypes.
_HAPLOID_CHOICES = 3
_RAREST = 1e-6
_HEAVIEST = 30  # A lucky donor that stood for more haplotypes than this would add noise.


class SampleReads(NamedTuple):
    likelihoods: UInt8  # [row, copies]
    is_haploid: bool
    molecules: Molecules | None


class SampleDecoder:
    """Working memory for one sample at a time. Each thread needs its own."""

    def __init__(self, layout: LocusLayout) -> None:
        self._slots = min(_SLOTS, layout.panel.size + -layout.panel.size % SLOT_MULTIPLE)
        self.pair = reads.PairDecoder(layout, self._slots)
        self._layout = layout
        self._scanner = scanning.PanelScanner(layout, scanned_at_once(layout))
        self._is_large = self._scanner.size < layout.words.shape[1]
        self._frequencies = layout.panel.frequencies.clip(_RAREST, 1 - _RAREST)
        self._ratios = np.empty(len(self._frequencies), np.float32)
        self._shares = np.zeros(self._scanner.size, np.float32)

    def start(self, chain: ReadChain, likelihoods: UInt8, is_haploid: bool, seed: int, may_donate: Bool) -> None:
        self._chain = chain
        self._seeds = count(seed)
        self._posteriors: Float32 | None = None
        if self._is_large:
            self._candidates = Candidates(self._layout, likelihoods, may_donate, seed)
        else:
            self._shares[: len(may_donate)] = may_donate / may_donate.sum()
        self.pair.use(chain)
        self.pair.start(likelihoods, is_haploid, next(self._seeds))
        self.pair.beliefs[:] = self._frequencies

    def choose_donors(self, haplotypes: int, scanned: tuple[int, ...]) -> Donors:
        """Choose for the first one or two `haplotypes`, after a new scan of the panel for some of them."""
        if self._is_large and len(scanned) == haplotypes:
            self._stands_for = self._candidates.draw(self._posteriors)
            self._shares[:] = self._stands_for / self._stands_for.sum()
            self._scanner.use(self._layout.among(self._candidates.haplotypes))
        for haplotype in scanned:
            self.pair.mean_ratios(haplotype, self._ratios)
            self._scanner.scan(haplotype, self._ratios, self._chain.leave_word, self._shares)
        shape = self._layout.segments, self._slots
        donors = np.empty(shape, np.int32)
        weights = np.empty(shape, np.float32)
        self._scanner.choose(haplotypes, next(self._seeds), donors, weights)
        if self._is_large:
            self._posteriors = self._scanner.posteriors[:haplotypes].sum(axis=0)
            weights *= self._stands_for[donors]
            donors[donors >= 0] = self._candidates.haplotypes[donors[donors >= 0]]
        self.pair.load(donors, weights.clip(max=_HEAVIEST, out=weights))
        return donors, weights

    def choose_for_known_alleles(self) -> Donors:
        """Candidates need a second scan, since the first only shows whose neighbours to try."""
        if self._is_large:
            self.choose_donors(1, (0,))
        return self.choose_donors(1, (0,))

    def decode(
        self, chain: ReadChain, reads: SampleReads, seed: int, rows: slice, has_rival: Bool
    ) -> tuple[UInt32, UInt32]:
        """Return each haplotype's entries for RowProbabilities, over some `rows` of the window."""
        self.start(chain, reads.likelihoods, reads.is_haploid, seed, self._layout.panel.present)
        if reads.molecules:
            self.pair.tie(reads.molecules)
        passes = self._tally_haploid() if reads.is_haploid else self._tally_diploid()
        return self.pair.probabilities(rows.start, rows.stop, passes, has_rival.view(np.uint8))

    def _tally_haploid(self) -> int:
        for choice in range(_HAPLOID_CHOICES):
            if choice:
                self.choose_donors(1, ())
            else:
                self.choose_for_known_alleles()
            self.pair.update(0, True, True)
        return _HAPLOID_CHOICES

    def _tally_diploid(self) -> int:
        """The first haplotype takes what fits the reads best, and the second then looks for what is left."""
        self.choose_donors(1, (0,))
        self.pair.update(0, False, False)
        passes = 0
        for choice, sweeps in enumerate(_SWEEPS):
            self.choose_donors(2, (0, 1) if choice else (1,))
            for sweep in range(sweeps):
                is_last = (choice, sweep) == (len(_SWEEPS) - 1, sweeps - 1)
                if sweep:
                    self.pair.exchange(not is_last)  # The phase that is written is the likeliest, and not a draw.
                is_tallied = choice > 0 and sweep > 0
                for haplotype in 1, 0:
                    # A tally needs the other haplotype's beliefs at every row, so those are renewed a pass early.
                    self.pair.update(haplotype, choice > 0, is_tallied)
                passes += 2 * is_tallied
        return passes
