"""Impute a study, a window at a time.

Samples that were typed at different sites are imputed in groups. Each group has its own markers, windows, fit and
calibration, as it would in a file of its own.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np

from csdtools._core.bits.alleles import call_alleles
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Bool, Int64, UInt8
from csdtools.data.haplotypes import Haplotypes
from csdtools.data.ploidy import Ploidy
from csdtools.data.records import ImputedRecords
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import Span
from csdtools.data.windows import Window
from csdtools.methods.impute.assembly import ImputedSites, RecordAssembler
from csdtools.methods.impute.imputer import Imputer, RowProbabilities
from csdtools.methods.impute.markers import WindowMarkers
from csdtools.methods.impute.regrouping import RowQueue, take_together
from csdtools.methods.impute.tracks import Track, plan_tracks
from csdtools.methods.impute.windows import LIMITS, WindowLimits, WindowPanel
from csdtools.qc.chips import chip_groups, of_samples, typed_positions
from csdtools.qc.harmonise import HarmonisedCalls
from csdtools.qc.matching import Matches
from csdtools.qc.study import Study

type Encode[Encoded] = Callable[[str, ImputedRecords, UInt8], Encoded]

_NEARLY_ALL = 0.95  # Sites at which nobody is called do no harm as markers while this share of the sites have calls.


def impute_study[Encoded](
    study: Study, runtime: Runtime, encode: Encode[Encoded], limits: WindowLimits = LIMITS, leave_one_out: bool = False
) -> Iterator[Encoded]:
    """Impute a phased study from its panel, and yield what `encode` makes of each run of records, in order.

    `encode` is given the contig, the records and their table of probabilities. Threads call it at once.
    With `leave_one_out`, typed sites are also imputed as if they were hidden, for their ER2.
    """
    runtime.summary.counts["samples"] = len(study.target.samples)
    groups = [_ChipGroup(samples, Imputer(runtime, leave_one_out)) for samples in chip_groups(study.target)]
    if len(groups) > 1:
        runtime.summary.counts["groups_of_samples_typed_alike"] = len(groups)
    for track in plan_tracks(study, limits, runtime.workers):
        earlier_fits = [len(group.imputer.fits) for group in groups]
        for group in [] if track.is_scaffold else groups:
            group.imputer.start_chromosome()
        yield from TrackImputation(track, groups, encode, runtime).run()
        for group, earlier in zip(groups, earlier_fits, strict=True):
            where = {"chromosome": track.name} | ({"samples": len(group.samples)} if len(groups) > 1 else {})
            runtime.summary.fits += [{**where, **asdict(rates)} for rates in group.imputer.fits[earlier:]]


def genotypes_of(records: ImputedRecords, table: UInt8) -> Genotypes:
    """Give each haplotype its call, or else its most probable allele."""
    columns = [label.rsplit(b"\t", 2) for label in records.labels]
    labels = [label for label, _, _ in columns]
    sites = Sites(records.positions, records.spans, records.num_alleles, labels, records.info)
    typed = records.sources >= 0
    unphased = np.zeros((len(sites), table.shape[1] // 2), bool)
    unphased[typed] = records.unphased[records.sources[typed]]
    return Genotypes(sites, [status for _, _, status in columns], call_alleles(records, table), unphased)


@dataclass(frozen=True)
class _ChipGroup:
    samples: Int64
    imputer: Imputer

    @property
    def columns(self) -> Int64:
        return np.ravel(2 * self.samples[:, None] + [0, 1])

    def part_of(self, batch: Genotypes, positions: Int64) -> Genotypes:
        """Keep the group's samples, and every record at the positions where they have calls."""
        here = positions[slice(*np.searchsorted(positions, batch.sites.positions[[0, -1]] + [0, 1]))]
        return of_samples(batch[np.flatnonzero(np.isin(batch.sites.positions, here))], self.samples)


@dataclass(frozen=True)
class TrackImputation[Encoded]:
    track: Track
    groups: list[_ChipGroup]
    encode: Encode[Encoded]
    runtime: Runtime

    def run(self) -> Iterator[Encoded]:
        typed = self._typed_by_group()
        for span in self.track.stretches:
            queues = [
                RowQueue(self._impute_group(group, span, positions))
                for group, positions in zip(self.groups, typed, strict=False)
            ]
            done = span.first - 1
            for window in self.track.windows(span, self.track.positions):
                yield from self._pass_through(Span(done + 1, window.core.first - 1))
                yield from self._window_records(window, queues)
                done = window.core.last
            yield from self._pass_through(Span(done + 1, span.last))

    def _typed_by_group(self) -> list[Int64]:
        """List the positions at which each group has calls, or nothing if the target can be imputed as it stands."""
        is_one = len(self.groups) == 1
        if not self.track.chunks or (is_one and self.track.has_complete_sample):
            return []
        positions = self.track.positions
        batches = self.track.batches(Span(*positions[[0, -1]].tolist()))
        typed = typed_positions(batches, [group.samples for group in self.groups])
        if is_one and len(typed[0]) >= _NEARLY_ALL * len(np.unique(positions)):
            return []
        return [of_group if len(of_group) else positions for of_group in typed]

    def _impute_group(self, group: _ChipGroup, span: Span, typed: Int64) -> Iterator[tuple[RowProbabilities, int]]:
        wanted = np.repeat(self.track.is_ever_diploid[group.samples], 2)
        wanted[::2] = True
        for window in self.track.windows(span, typed):
            parts = [group.part_of(batch, typed) for batch in self.track.batches(window.reach)]
            yield self._impute_group_window(group, window, Genotypes.join(parts, len(group.samples)), wanted)

    def _impute_group_window(
        self, group: _ChipGroup, window: Window, target: Genotypes, wanted: Bool
    ) -> tuple[RowProbabilities, int]:
        panel = WindowPanel(self.track.panel, self.track.chunks, window, self.runtime.workers)
        observed = HarmonisedCalls.translate(target, panel.sites, self.track.match(target.sites, panel.sites))
        stage = f"{self.track.describe(window.core)} for {len(group.samples):,} of the samples"
        return self._impute(group.imputer, stage, observed, panel, wanted), len(panel.core.carrier_counts)

    def _impute(
        self, imputer: Imputer, stage: str, observed: HarmonisedCalls, panel: WindowPanel, wanted: Bool
    ) -> RowProbabilities:
        advance = self.runtime.stage(f"imputing {stage}", len(wanted))
        genetic_map = self.track.genetic_map
        sites, evidence = observed.evidence(panel.sites)
        return imputer.impute(
            markers=WindowMarkers.build(evidence, sites, panel, genetic_map),
            panel=panel.core,
            site_cms=genetic_map.at(panel.sites.positions[panel.core_sites]),
            typed_sites=panel.in_core(sites),
            wanted=wanted,
            advance=advance,
        )

    def _window_records(self, window: Window, queues: list[RowQueue]) -> Iterator[Encoded]:
        target = Genotypes.join(list(self.track.batches(window.reach)), len(self.track.usual_ploidy))
        panel = WindowPanel(self.track.panel, self.track.chunks, window, self.runtime.workers)
        observed = self._harmonise(target, panel.sites, window.core)
        ploidy = self._ploidy(target)
        if queues:
            columns = [group.columns for group in self.groups]
            probabilities = take_together(queues, columns, len(panel.core.carrier_counts))
        else:
            wanted = np.asarray(ploidy.haplotypes().any(axis=0))
            stage = self.track.describe(window.core)
            probabilities = self._impute(self.groups[0].imputer, stage, observed, panel, wanted)
        imputed = ImputedSites(panel.sites[panel.core_sites], panel.core, probabilities)
        observed = replace(observed, typed_sites=observed.typed_sites - panel.core_sites.start)
        yield from self._encoded(RecordAssembler(imputed, target, observed, ploidy), window.core)
        self.runtime.summary.counts["windows"] += 1

    def _pass_through(self, span: Span) -> Iterator[Encoded]:
        """Yield the target's records where the panel has none, unless they are other spellings of its sites."""
        for target in self.track.batches(span):
            haplotypes = Haplotypes.from_calls(np.empty((0, 2), np.int16), np.empty(0, np.int16))
            probabilities = RowProbabilities(np.zeros(1, np.int64), np.empty(0, np.uint32))
            nothing = ImputedSites(Sites.join([]), haplotypes, probabilities)
            observed = self._harmonise(target, self.track.panel_sites_near(target.sites), span)
            yield from self._encoded(RecordAssembler(nothing, target, observed, self._ploidy(target)), span)

    def _harmonise(self, target: Genotypes, panel: Sites, written: Span) -> HarmonisedCalls:
        return HarmonisedCalls.translate(target, panel, self._match(target, panel, written))

    def _match(self, target: Genotypes, panel: Sites, written: Span) -> Matches:
        matches = self.track.match(target.sites, panel)
        fates = (fate for span in self.track.wanted(written) for fate in matches.fates[target.sites.between(*span)])
        for fate, count in Counter(fates).items():
            self.runtime.summary.counts[f"target_sites_{fate}"] += count
        return matches

    def _ploidy(self, target: Genotypes) -> Ploidy:
        return Ploidy.infer(target.sites.positions, target.calls, self.track.usual_ploidy)

    def _encoded(self, assembler: RecordAssembler, span: Span) -> Iterator[Encoded]:
        def encode_tile(tile_span: Span) -> tuple[list[Encoded], dict[str, int]]:
            tile = assembler.tile(tile_span)
            parts = self.track.by_contig(tile.records)
            return [self.encode(contig, records, tile.probabilities) for contig, records in parts], tile.counts

        tile_spans = [tile_span for wanted in self.track.wanted(span) for tile_span in assembler.tile_spans(wanted)]
        for encoded, counts in self.runtime.workers.map(encode_tile, tile_spans):
            self.runtime.summary.counts.update(counts)
            yield from encoded
