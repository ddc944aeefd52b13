"""Infer local ancestry: fit the models, paint a window at a time, and decode a group of samples at a time.

Painting needs all the donors of a window, and decoding needs the whole genome of a sample. So the evidence waits in
temporary storage, in tiles of one window and one group, and so do the probabilities.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.base.spool import Spool
from csdtools.data.ancestry import SURE, BinAncestry, MixedReference
from csdtools.data.arrays import Bool, Float64, Int8, Int64, UInt16, offsets
from csdtools.data.contigs import name_some
from csdtools.data.demes import NO_DEME, DemeMembership
from csdtools.methods.ancestry.adaptation import TargetFit, search_for_sources, with_target_rates
from csdtools.methods.ancestry.calibration import Calibration, Mosaics
from csdtools.methods.ancestry.copying import NOBODY, CopyingModel, Evidence, WindowPainter, WindowPanel
from csdtools.methods.ancestry.duplicates import repeated_samples
from csdtools.methods.ancestry.markers import BinPlaces, MarkerBlock, MarkerWindow, cut_windows, with_edges
from csdtools.methods.ancestry.mixed_references import find_mixed_references
from csdtools.methods.ancestry.reading import haplotypes_of
from csdtools.methods.ancestry.tracts import GENERATIONS, BinSpacing, Mixture, TractChains
from csdtools.methods.ancestry.training import Trial, can_copy_own_deme, fit_to_panel

UNKNOWN_SOURCE = "unknown"
_FITTING_MORGANS = 0.5  # The copying model is fitted over windows that have this length, or this many markers.
_FITTING_MARKERS = 20_000
_FITTING_SAMPLES = 32
_VALUES_IN_GROUP = 2**22
_MOST_IN_GROUP = 256
_SAMPLES_IN_BATCH = 1024  # They share the cost of sorting the panel.
_BINS_FOR_MIXTURE = 2**21  # The mixture is fitted to samples that have this many bins in all.
_SAMPLES_FOR_MIXTURE = 16, 512
_NATIVE_SHARE = 0.95


@dataclass(frozen=True)
class AncestrySamples:
    """The targets, and the samples from which they may copy. A target never copies a donor that has its name."""

    target_name: str
    targets: list[str]
    panel_samples: list[str]
    membership: DemeMembership  # This is of the panel's samples. Those that have demes are the donors.

    @property
    def donors(self) -> Int64:
        return np.flatnonzero(self.membership.demes != NO_DEME)

    @property
    def as_donors(self) -> Int64:
        """Each target's number among the donors, or NOBODY."""
        numbers = {self.panel_samples[sample]: number for number, sample in enumerate(self.donors.tolist())}
        return np.array([numbers.get(name, NOBODY) for name in self.targets], np.int64)


class _WindowSummary(NamedTuple):
    bins: list[BinPlaces]
    markers: int
    fewest_donors: int  # This is in the smallest deme.
    calls: float  # This share of the targets' haplotypes and of the donors' exists.


class _StoredEvidence(NamedTuple):
    """Evidence in half the room. Only the differences between sources matter, and they are small."""

    differences: NDArray[np.float16]
    breaks: NDArray[np.float16]
    exists: Bool

    @classmethod
    def of(cls, evidence: Evidence, haplotypes: slice) -> Self:
        logs = evidence.log_likelihoods[haplotypes]
        differences = (logs - logs[..., :1]).clip(-1000, 1000).astype(np.float16)
        return cls(differences, evidence.breaks[haplotypes].astype(np.float16), evidence.exists[haplotypes])

    def restored(self) -> Evidence:
        return Evidence(self.differences.astype(np.float32), self.breaks.astype(np.float32), self.exists)


class AncestryEstimate:
    """Making one does all the work. The results of the windows are then read back from temporary storage."""

    sources: list[str]
    generations: float
    proportions: Float64  # [sample, source] is NaN for a sample that has no calls.
    mixed_references: list[MixedReference]

    def __init__(
        self, blocks: Iterable[MarkerBlock], samples: AncestrySamples, runtime: Runtime, is_one_file: bool = False
    ) -> None:
        """If targets and donors are in one file, a donor is expected to be of its deme, and every source has a deme."""
        self._samples = samples
        self._runtime = runtime
        self._is_one_file = is_one_file
        self._random = np.random.default_rng(runtime.seed)
        self._as_donors = samples.as_donors
        self._demes: Int8 = samples.membership.demes[samples.donors]
        self._native_demes = np.where(is_one_file & (self._as_donors != NOBODY), self._demes[self._as_donors], NO_DEME)
        self.sources = list(samples.membership.names)
        self._windows = Spool[MarkerWindow](runtime.scratch())
        self._summaries = self._read(blocks)
        self._spacing = BinSpacing.of([run for summary in self._summaries for run in summary.bins])
        model, mixture, calibration = self._fit_copying()
        size = int(np.clip(_VALUES_IN_GROUP // (len(self._spacing.gaps) * len(self.sources)), 1, _MOST_IN_GROUP))
        self._groups = np.split(np.arange(len(samples.targets)), range(size, len(samples.targets), size))
        evidence = self._paint(model)
        self._posteriors = self._decode(evidence, self._fit_mixture(evidence, mixture, calibration), calibration)

    def windows(self, keeps_phase: bool) -> Iterator[BinAncestry]:
        """Yield the results in order, for at most a window and a contig at a time."""
        count = len(self._summaries)
        all_bins = with_edges([run for summary in self._summaries for run in summary.bins])
        for number, summary in enumerate(self._summaries):
            ends = offsets([len(run.morgans) for run in summary.bins]).tolist()
            thousandths = np.empty((ends[-1], 2 * len(self._as_donors), len(self.sources)), np.uint16)
            is_exchanged = np.empty((ends[-1], len(self._as_donors)), bool)
            for place, group in enumerate(self._groups):
                first = int(group[0])
                end = first + len(group)
                thousandths[:, 2 * first : 2 * end], turns = self._posteriors[place * count + number]
                is_exchanged[:, first:end] = turns & (not keeps_phase)
            for bins, (start, end) in zip(islice(all_bins, len(summary.bins)), pairwise(ends), strict=True):
                yield BinAncestry(bins, thousandths[start:end], is_exchanged[start:end])

    def _read(self, blocks: Iterable[MarkerBlock]) -> list[_WindowSummary]:
        self._runtime.stage("gathering the markers")
        summaries = []
        for window in cut_windows(blocks, 2 * len(self._demes), 2 * len(self._as_donors)):
            self._windows.add(window)
            calls = window.is_donor.mean() + window.exists.mean()
            fewest = int(self._panel(window).sizes.min())
            summaries.append(_WindowSummary(window.layout.bins, len(window.layout), fewest, calls))
        if not summaries:
            raise InputError(
                f"{self._samples.target_name} has no called site that varies among the samples that have demes; "
                "check the demes, and any regions"
            )
        self._runtime.summary.counts.update(markers=sum(part.markers for part in summaries), windows=len(summaries))
        return summaries

    def _panel(self, window: MarkerWindow) -> WindowPanel:
        return WindowPanel(window, self._demes, len(self._samples.membership.names))

    def _panels(self) -> Iterator[WindowPanel]:
        return map(self._panel, self._windows)

    def _fitting_windows(self) -> list[MarkerWindow]:
        """Choose at random among the large windows in which most haplotypes exist."""
        summaries = self._summaries
        worth = np.array([part.markers * part.calls**4 * (part.fewest_donors > 0) for part in summaries])
        if not worth.any():
            names = np.array(self.sources)[self._panel(self._windows[0]).sizes == 0].tolist()
            raise InputError(
                f"the samples of {name_some(names)} are not called at most of the sites that are used; "
                "leave them out of the table of demes"
            )
        chosen = []
        markers = 0
        morgans = 0.0
        for number in self._random.permutation(np.flatnonzero(worth >= worth.max() / 2)).tolist():
            if markers < _FITTING_MARKERS and morgans < _FITTING_MORGANS:
                chosen.append(self._windows[number])
                markers += summaries[number].markers
                morgans += sum(np.ptp(run.morgans) for run in summaries[number].bins)
        return chosen

    def _spread_samples(self, most: int) -> Int64:
        """Choose targets to fit to. Those that are known to belong to a deme serve only if there are no others."""
        admixed = np.flatnonzero(self._native_demes == NO_DEME)
        candidates = admixed if len(admixed) else np.arange(len(self._native_demes))
        return np.sort(self._random.permutation(candidates)[:most])

    def _fit_copying(self) -> tuple[CopyingModel, Mixture, Calibration]:
        workers = self._runtime.workers
        self._runtime.stage("learning how each deme copies from the panel")
        windows = self._fitting_windows()
        duplicates = repeated_samples(windows, self._demes)
        self._runtime.summary.counts["duplicate_reference_samples_left_out"] = len(duplicates)
        self._demes[duplicates] = NO_DEME
        panels = list(map(self._panel, windows))
        model = fit_to_panel(panels, self._random, workers)
        if self._set_mixed_references_aside(model):
            panels = list(map(self._panel, windows))
            model = fit_to_panel(panels, self._random, workers)
        self._runtime.stage("fitting the mixture")
        haplotypes = haplotypes_of(self._spread_samples(_FITTING_SAMPLES))
        trial = Trial(panels, lambda panel: panel.targets(haplotypes, self._as_donors), workers)
        fit = with_target_rates(TargetFit.of(trial, model, Mixture.even(len(self.sources))))
        mosaics = Mosaics(panels, fit.mixture, self._random, workers)
        calibration = mosaics.calibrate(model)
        # A deme of one sample is modelled so roughly that an extra source would always take its place.
        if not self._is_one_file and can_copy_own_deme(panels[0]).all():
            fit, stand_ins, nearest = search_for_sources(fit, mosaics, panels[0].sizes.astype(np.float64))
            self._note_sources(stand_ins, nearest)
        return fit.model, fit.mixture, calibration

    def _set_mixed_references_aside(self, model: CopyingModel) -> bool:
        mixed = find_mixed_references(self._panels, self._demes, self._spacing, model, self._runtime.workers)
        donors = self._samples.donors
        self.mixed_references = [
            MixedReference(self._samples.panel_samples[donors[donor]], self.sources[self._demes[donor]], shares)
            for donor, shares in mixed.items()
        ]
        if mixed:
            self._runtime.summary.counts["mixed_reference_samples_left_out"] = len(mixed)
            self._runtime.summary.facts["mixed reference samples"] = ", ".join(
                f"{name} ({shares[self.sources.index(deme)]:.0%} {deme})"
                for name, deme, shares in self.mixed_references
            )
            self._demes[list(mixed)] = NO_DEME
        return bool(mixed)

    def _note_sources(self, stand_ins: list[int], nearest: int | None) -> None:
        facts = self._runtime.summary.facts
        if stand_ins:
            facts["demes that are only relatives of their sources"] = ", ".join(self.sources[i] for i in stand_ins)
        if nearest is not None:
            name = UNKNOWN_SOURCE
            while name in self.sources:
                name += "_"
            facts["source with no panel"] = f"one was found, and named {name}; it is most like {self.sources[nearest]}"
            self.sources.append(name)

    def _paint(self, model: CopyingModel) -> Spool[_StoredEvidence]:
        """Return a tile for each window and group, in that order."""
        tiles = Spool[_StoredEvidence](self._runtime.scratch())
        advance = self._runtime.stage("painting the haplotypes", len(self._windows) * len(self._as_donors))
        per_batch = max(_SAMPLES_IN_BATCH // len(self._groups[0]), 1)
        for panel in self._panels():
            for first in range(0, len(self._groups), per_batch):
                groups = self._groups[first : first + per_batch]
                queries = panel.targets(haplotypes_of(np.concatenate(groups)), self._as_donors)
                evidence = WindowPainter(panel, queries, self._runtime.workers).evidence(model)
                for start, end in pairwise(2 * offsets(list(map(len, groups)))):
                    tiles.add(_StoredEvidence.of(evidence, slice(start, end)))
                    advance((end - start) // 2)
        return tiles

    def _evidence(self, tiles: Spool[_StoredEvidence], group: int) -> Evidence:
        return Evidence.join(tiles[number].restored() for number in range(group, len(tiles), len(self._groups)))

    def _fit_mixture(self, tiles: Spool[_StoredEvidence], start: Mixture, calibration: Calibration) -> Mixture:
        most = int(np.clip(_BINS_FOR_MIXTURE // len(self._spacing.gaps), *_SAMPLES_FOR_MIXTURE))
        groups, places = np.divmod(self._spread_samples(most), len(self._groups[0]))
        parts = [
            [values[haplotypes_of(places[groups == group])] for values in self._evidence(tiles, group)]
            for group in np.unique(groups).tolist()
        ]
        evidence = Evidence(*map(np.concatenate, zip(*parts, strict=True)))
        chains = TractChains(evidence, self._spacing, self._runtime.workers, calibration.fitting_scale)
        mixture = chains.fit(start, rounds=3)
        self.generations = float(np.clip(mixture.generations * calibration.age_factor, *GENERATIONS))
        return replace(mixture, generations=self.generations)

    def _decode(
        self, tiles: Spool[_StoredEvidence], mixture: Mixture, calibration: Calibration
    ) -> Spool[tuple[UInt16, Bool]]:
        """Return a tile for each group and window, in that order. Its arrays are those of `BinAncestry`."""
        posteriors = Spool[tuple[UInt16, Bool]](self._runtime.scratch())
        advance = self._runtime.stage("finding the tracts", len(self._as_donors))
        ends = offsets([sum(len(run.morgans) for run in summary.bins) for summary in self._summaries]).tolist()
        native = _NATIVE_SHARE * np.eye(len(self.sources)) + (1 - _NATIVE_SHARE) / len(self.sources)
        self.proportions = np.empty((len(self._as_donors), len(self.sources)))
        for number, group in enumerate(self._groups):
            chains = TractChains(self._evidence(tiles, number), self._spacing, self._runtime.workers, calibration.scale)
            demes = self._native_demes[group]
            means = np.where(demes[:, None] == NO_DEME, mixture.proportions, native[demes])
            posterior = chains.decode(calibration.for_decoding(mixture), chains.fit_own_proportions(mixture, means))
            self.proportions[group] = np.where(chains.morgans[:, None] > 0, posterior.shares, np.nan)
            thousandths = np.rint(SURE * posterior.probabilities).astype(np.uint16).swapaxes(0, 1)
            for start, end in pairwise(ends):
                posteriors.add((thousandths[start:end].copy(), posterior.is_exchanged.T[start:end].copy()))
            turns = np.diff(posterior.is_exchanged)[:, np.isfinite(self._spacing.gaps[1:])]
            self._runtime.summary.counts["errors_of_phase_found"] += int(np.count_nonzero(turns))
            advance(len(group))
        self._report(mixture, calibration)
        return posteriors

    def _report(self, mixture: Mixture, calibration: Calibration) -> None:
        fits = self._runtime.summary.fits
        fitted = {"generations_since_admixture": mixture.generations, "evidence_scale": calibration.scale}
        fits.append({name: float(f"{value:.3g}") for name, value in fitted.items()})
        is_called = ~np.isnan(self.proportions[:, 0])
        is_admixed = is_called & (self._native_demes == NO_DEME)
        means = self.proportions[is_admixed if is_admixed.any() else is_called].mean(axis=0)
        fits += [
            {"source": name, "proportion": round(mean, 4)}
            for name, mean in zip(self.sources, means.tolist(), strict=True)
        ]
        self._runtime.summary.counts["samples_with_no_calls"] = int(np.count_nonzero(~is_called))
