"""How the haplotypes of each source copy from the demes of the panel, and the evidence that this gives on a source."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from csdtools._core import hmm
from csdtools._core.pbwt.donors import DonorChooser, MatchIndex
from csdtools.base.threads import Workers, per_thread
from csdtools.data.arrays import WORD, Bool, Float32, Float64, Int8, Int32, Int64, UInt32, offsets
from csdtools.methods.ancestry.markers import MarkerWindow

if TYPE_CHECKING:
    from csdtools._core.hmm.painting import Painter

CLASSES = 4  # These are the classes of absorption time, with the most recent first.
NOBODY = -1
_SLOTS = 32  # A deme offers this many donors at a time.
_ALL_DONORS = 96  # A deme with no more haplotypes than this offers them all, which is quicker than to choose.
_SLOT_MULTIPLE = 16
_QUERIES_PER_TASK = 4
_MOST_LOG_BREAK = 10
_REDRAW_CHANCES = 1e-4, 0.5
_LEAST_COUNTED = 0.2  # A source that is nowhere this probable is not worth a pass over the haplotype.
_SHORTEST_GAP = 1e-6  # In Morgans. Donors must be able to switch even where the map is flat.


@dataclass(frozen=True)
class CopyingModel:
    shares: Float64  # [source, deme, class] is where a switch leads. It sums to one for each source.
    switch_rates: Float64  # [class], per Morgan.
    redraw_chances: Float64  # [class]: an allele is drawn from the panel's frequencies, and not copied.

    def refitted(self, counts: CopyingCounts, prior: Float64) -> Self:
        """Take one step of EM. The `prior` adds switches to those that were counted."""
        return replace(self.with_rates(counts), shares=as_shares(counts.entries + prior))

    def is_near(self, other: Self) -> bool:
        """Say whether the rates differ so little that another step of EM is not worth its time."""
        switches = np.abs(np.log(self.switch_rates / other.switch_rates)).max()
        return bool(switches < 0.1 and np.abs(np.log(self.redraw_chances / other.redraw_chances)).max() < 0.7)

    def with_rates(self, counts: CopyingCounts) -> Self:
        """Refit all but the shares. The classes keep their ratios, or they would crowd around the commonest time."""
        switches, predicted_switches, mismatches, predicted_mismatches = counts.events + 1
        redraw_chances = np.maximum.accumulate(self.redraw_chances * mismatches / predicted_mismatches)
        return replace(
            self,
            switch_rates=self.switch_rates * switches.sum() / predicted_switches.sum(),
            redraw_chances=redraw_chances.clip(*_REDRAW_CHANCES),
        )


def as_shares(switches: Float64) -> Float64:
    """Scale [source, deme, class] to sum to one for each source."""
    return np.asarray(switches / switches.sum(axis=(1, 2), keepdims=True))


class Queries(NamedTuple):
    """Haplotypes to be painted, as [query, word]."""

    alleles: UInt32
    observed: UInt32
    exists: Bool  # [query, bin]
    left_out: Int64  # [query, deme] is a sample of the panel that may not be copied, or NOBODY.


class WindowPanel:
    """The donors of one window, by deme."""

    def __init__(self, window: MarkerWindow, demes: Int8, num_demes: int) -> None:
        """Each sample of the panel has one of the `demes`, or a negative number if it is not to be copied."""
        self.window = window
        self.demes = demes
        labels = np.where(window.is_donor, np.repeat(demes, 2), NOBODY)
        self.members = [np.flatnonzero(labels == deme).astype(np.int32) for deme in range(num_demes)]
        self.sizes = np.array(list(map(len, self.members)))
        self.is_chosen = self.sizes > _ALL_DONORS
        whole_vectors = -(-self.sizes // _SLOT_MULTIPLE) * _SLOT_MULTIPLE
        self.slot_starts = offsets(np.where(self.is_chosen, _SLOTS, whole_vectors)).astype(np.int32)

    def _leaving_out(self, samples: Int64) -> Int64:
        """Make the rows of `left_out` for queries that may each not copy one sample, or NOBODY."""
        is_own = (self.demes[samples, None] == np.arange(len(self.sizes))) & (samples[:, None] != NOBODY)
        return np.where(is_own, samples[:, None], NOBODY)

    def held_out(self, haplotypes: Int64) -> Queries:
        """Make queries of the panel's own haplotypes. An allele that only their sample has would not be a marker."""
        window = self.window
        alleles = window.panel[haplotypes]
        private = alleles & (window.carried_once | window.carried_twice & window.panel[haplotypes ^ 1])
        hidden = private if window.panel_unknown is None else private | window.panel_unknown[haplotypes]
        hidden[~window.is_donor[haplotypes]] = ~np.uint32(0)
        exists = window.is_donor[haplotypes, None].repeat(len(window.layout.bin_starts), axis=1)
        return Queries(alleles & ~hidden, ~hidden, exists, self._leaving_out(haplotypes // 2))

    def targets(self, haplotypes: Int64, in_panel: Int64) -> Queries:
        """Make queries of the target's haplotypes. Each target sample is the sample `in_panel`, or else NOBODY."""
        window = self.window
        left_out = self._leaving_out(in_panel[haplotypes // 2])
        return Queries(window.alleles[haplotypes], window.observed[haplotypes], window.exists[haplotypes], left_out)

    def sizes_without(self, left_out: Int64) -> Int64:
        in_samples = self.window.is_donor.reshape(-1, 2).sum(axis=1)
        return np.asarray(self.sizes - np.where(left_out == NOBODY, 0, in_samples[left_out]))


class Donors:
    """Chooses the donors of some queries. Each deme has its own slots, so a large one cannot crowd out a small one."""

    def __init__(self, panel: WindowPanel, queries: Queries, workers: Workers, room: int = 0) -> None:
        """If the donors of all the queries fit in `room` bytes, they are chosen once and kept."""
        self._panel = panel
        self._left_out = queries.left_out
        self._kept: list[Int32] = []
        window = panel.window
        chosen = np.flatnonzero(panel.is_chosen).tolist()
        slots = np.diff(panel.slot_starts).tolist()

        def index(deme: int) -> MatchIndex:
            unknown = ~queries.observed
            return MatchIndex(window.panel, window.panel_unknown, panel.members[deme], queries.alleles, unknown)

        indexes = dict(zip(chosen, workers.map(index, chosen), strict=True))
        self._choosers = per_thread(lambda: {deme: DonorChooser(indexes[deme], slots[deme]) for deme in chosen})
        if 4 * window.panel.shape[1] * sum(slots) * len(self._left_out) <= room:
            self._kept = list(workers.map(self.of, range(len(self._left_out))))
            del self._choosers  # This frees the indexes, which are far larger.

    def of(self, query: int) -> Int32:
        """Return [word, slot]."""
        if self._kept:
            return self._kept[query]
        starts = self._panel.slot_starts
        words = self._panel.window.panel.shape[1]
        donors = np.full((words, starts[-1]), NOBODY, np.int32)
        choosers = self._choosers()
        for deme, left_out in enumerate(self._left_out[query].tolist()):
            if deme in choosers:
                chosen = np.empty((words, starts[deme + 1] - starts[deme]), np.int32)
                choosers[deme].choose(query, left_out, chosen)
                donors[:, starts[deme] : starts[deme + 1]] = chosen
            else:
                members = self._panel.members[deme]
                donors[:, starts[deme] :][:, : len(members)] = np.where(members // 2 == left_out, NOBODY, members)
        return donors


class Evidence(NamedTuple):
    """What the alleles of some haplotypes say, bin by bin."""

    log_likelihoods: Float32  # [haplotype, bin, source]
    breaks: Float32  # [haplotype, bin] is how much likelier the alleles are if the donor switches as the bin starts.
    exists: Bool  # [haplotype, bin]

    @classmethod
    def join(cls, windows: Iterable[Self]) -> Self:
        return cls(*(np.concatenate(parts, axis=1) for parts in zip(*windows, strict=True)))

    def of_sources(self, sources: Sequence[int]) -> Self:
        return self._replace(log_likelihoods=self.log_likelihoods.take(sources, axis=2))


class CopyingCounts(NamedTuple):
    """The expected counts from which a model is fitted."""

    entries: Float64  # [source, deme, class]
    events: Float64  # [4, class] has the switches as found and as predicted, and likewise the mismatches.

    @classmethod
    def none(cls, model: CopyingModel) -> Self:
        return cls(np.zeros(model.shares.shape), np.zeros((4, CLASSES)))

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls(*(np.sum(arrays, axis=0) for arrays in zip(*parts, strict=True)))


class WindowPainter:
    """Runs copying models over the queries of one window."""

    def __init__(self, panel: WindowPanel, queries: Queries, workers: Workers, room: int = 0) -> None:
        self._panel = panel
        self._queries = queries
        self._workers = workers
        self._donors = Donors(panel, queries, workers, room)
        self._sizes = panel.sizes_without(queries.left_out)
        self.layout = panel.window.layout
        has_evidence = queries.observed.any(axis=1) & queries.exists.any(axis=1) & self._sizes.any(axis=1)
        self._active = np.flatnonzero(has_evidence).tolist()

    def evidence(self, model: CopyingModel) -> Evidence:
        """Paint every query.

        The chance of a step, given the alleles before it, lags behind a change of source. Given those after it, it
        runs ahead by as much. So the two logarithms are averaged, and their running difference shows the switches.
        """
        exists = self._queries.exists
        sources = len(model.shares)
        evidence = Evidence(np.zeros((*exists.shape, sources), np.float32), np.ones(exists.shape, np.float32), exists)
        load = self._loader(model)
        weights = self._weights(model)
        first_steps = self.layout.first_steps
        around = np.append(0, (first_steps[1:] + first_steps[:-1] + 1) // 2)  # These steps are nearest to each start.
        gaps = np.where(np.isinf(self.layout.step_gaps), 0, self.layout.step_gaps) + _SHORTEST_GAP
        gap_shares = gaps / np.add.reduceat(gaps, around).repeat(np.diff(around, append=len(gaps)))

        def paint(queries: Sequence[int]) -> None:
            logs = np.log(np.stack([load(query).paint(weights[query]) for query in queries], axis=1))
            forward, backward = logs
            evidence.log_likelihoods[queries] = np.add.reduceat(forward + backward, first_steps, axis=1) / 2
            lead = (forward - backward) @ np.full(sources, 1 / sources, np.float32)
            log_breaks = (np.cumsum(lead, axis=1, dtype=np.float64) - lead).astype(np.float32)
            breaks = np.exp(log_breaks.clip(-_MOST_LOG_BREAK, _MOST_LOG_BREAK))
            # They average one if the model is right. If it switches too seldom, that must not pass for short tracts.
            breaks /= np.maximum(breaks @ gaps / gaps.sum(), 1)[:, None]
            evidence.breaks[queries] = np.add.reduceat(breaks * gap_shares, around, axis=1)

        list(self._workers.map(paint, map(list, batched(self._active, _QUERIES_PER_TASK, strict=False))))
        return evidence

    def counts(self, model: CopyingModel, posterior: Float32) -> CopyingCounts:
        """Count the events under each source, by the [query, bin, source] probability of that source."""
        load = self._loader(model)
        weights = self._weights(model)
        steps = np.diff(self.layout.first_steps, append=len(self.layout.step_gaps))

        def count(query: int) -> CopyingCounts:
            counts = CopyingCounts.none(model)
            kernel = load(query)
            for source in np.flatnonzero(posterior[query].max(axis=0) > _LEAST_COUNTED).tolist():
                shares = posterior[query, :, source].repeat(steps)
                counts.entries[source], events = kernel.count(weights[query, source], shares)
                counts.events[:] += events
            return counts

        return CopyingCounts.total([CopyingCounts.none(model), *self._workers.map(count, self._active)])

    def _loader(self, model: CopyingModel) -> Callable[[int], Painter]:
        """Return a function that gives the thread's own kernel, loaded with a query."""
        window = self._panel.window
        gaps = np.append(self.layout.step_gaps + _SHORTEST_GAP, np.inf)
        stay = np.exp(-gaps[:, None] * model.switch_rates).astype(np.float32)
        tables = self.layout.step_starts, self._panel.slot_starts, stay, _emissions(window.frequencies, model)
        kernels = per_thread(lambda: hmm.painting.Painter(window.panel, window.panel_unknown, *tables))

        def load(query: int) -> Painter:
            kernel: Painter = kernels()
            kernel.load(self._queries.alleles[query], self._queries.observed[query], self._donors.of(query))
            return kernel

        return load

    def _weights(self, model: CopyingModel) -> Float32:
        """Return [query, source, deme, class] for one donor. A deme that has none gives its share to the others."""
        sizes = self._sizes[:, None, :, None]
        shares = model.shares * (sizes > 0)
        totals = shares.sum(axis=(2, 3), keepdims=True).clip(1e-30)
        return np.asarray(shares / totals / sizes.clip(1), np.float32)


def _emissions(frequencies: Float64, model: CopyingModel) -> Float32:
    """Return [marker, the query's allele, outcome, class], for a donor that matches, differs or is unknown."""
    padded = np.pad(frequencies, (0, -len(frequencies) % WORD))
    by_allele = np.stack([1 - padded, padded], axis=1)[..., None]
    redrawn = by_allele * model.redraw_chances
    emissions = np.stack(
        [1 - model.redraw_chances + redrawn, redrawn, np.broadcast_to(by_allele, redrawn.shape)], axis=2
    )
    emissions[len(frequencies) :] = 1
    return emissions.astype(np.float32)
