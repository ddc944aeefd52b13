"""Impute a study, a window at a time."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.data.arrays import UInt8
from csdtools.data.haplotypes import Haplotypes
from csdtools.data.ploidy import Ploidy
from csdtools.data.records import ImputedRecords
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import Span
from csdtools.data.windows import Window
from csdtools.methods.impute.assembly import ImputedSites, RecordAssembler
from csdtools.methods.impute.imputer import Imputer, RowProbabilities
from csdtools.methods.impute.markers import WindowMarkers
from csdtools.methods.impute.windows import LIMITS, WindowLimits, WindowPanel, plan_windows
from csdtools.qc.harmonise import HarmonisedCalls
from csdtools.qc.overlap import MatchedPanel
from csdtools.qc.study import Study

type Encode[Encoded] = Callable[[str, ImputedRecords, UInt8], Encoded]


def impute_study[Encoded](
    study: Study, runtime: Runtime, encode: Encode[Encoded], limits: WindowLimits = LIMITS
) -> Iterator[Encoded]:
    """Impute a phased study from its panel, and yield what `encode` makes of each run of records, in order.

    `encode` is given the contig, the records and their table of probabilities. Threads call it at once.
    """
    assert study.panel
    runtime.summary.counts["samples"] = len(study.target.samples)
    imputer = Imputer(runtime)
    for contig in study.target.contigs:
        earlier_fits = len(imputer.fits)
        imputer.start_contig()
        yield from _ContigImputation(study, study.panel, contig, imputer, encode, runtime).run(limits)
        runtime.summary.fits += [{"chromosome": contig, **asdict(rates)} for rates in imputer.fits[earlier_fits:]]


@dataclass(frozen=True)
class _ContigImputation[Encoded]:
    study: Study
    reference: MatchedPanel
    contig: str
    imputer: Imputer
    encode: Encode[Encoded]
    runtime: Runtime

    def run(self, limits: WindowLimits) -> Iterator[Encoded]:
        for span in self.study.scope.spans(self.contig):
            done = span.first - 1
            for window in self._windows(span, limits):
                yield from self._pass_through(Span(done + 1, window.core.first - 1))
                yield from self._impute(window)
                done = window.core.last
            yield from self._pass_through(Span(done + 1, span.last))

    def _windows(self, span: Span, limits: WindowLimits) -> Iterator[Window]:
        if chunks := self.reference.chunks(self.contig):  # A contig that the panel lacks needs no map.
            typed = self.study.target.contigs[self.contig].positions
            size = 2 * len(self.reference.panel.samples)
            yield from plan_windows(chunks, span, typed, self.study.scope.map_of(self.contig), size, limits)

    def _pass_through(self, span: Span) -> Iterator[Encoded]:
        """Yield the target's records where the panel has none."""
        haplotypes = Haplotypes.from_calls(np.empty((0, 2), np.int16), np.empty(0, np.int16))
        probabilities = RowProbabilities(np.zeros(1, np.int64), np.empty(0, np.uint32))
        nothing = ImputedSites(Sites.join([]), haplotypes, probabilities)
        for target in self.study.target.batches(self.contig, span):
            observed = self._harmonise(target, nothing.sites, span)
            yield from self._encoded(RecordAssembler(nothing, target, observed, self._ploidy(target)), span)

    def _impute(self, window: Window) -> Iterator[Encoded]:
        stage = f"imputing {self.contig}:{window.core.first}-{window.core.last}"
        advance = self.runtime.stage(stage, 2 * len(self.study.target.samples))
        genetic_map = self.study.scope.map_of(self.contig)
        target = self.study.target.genotypes(self.contig, window.reach)
        panel = WindowPanel(self.reference.panel, self.reference.chunks(self.contig), window, self.runtime.workers)
        observed = self._harmonise(target, panel.sites, window.core)
        typed_sites, evidence = observed.evidence(panel.sites)
        sites = panel.sites[panel.core_sites]
        ploidy = self._ploidy(target)
        probabilities = self.imputer.impute(
            markers=WindowMarkers.build(evidence, typed_sites, panel, genetic_map),
            panel=panel.core,
            site_cms=genetic_map.at(sites.positions),
            typed_sites=panel.in_core(typed_sites),
            wanted=np.asarray(ploidy.haplotypes().any(axis=0)),
            advance=advance,
        )
        imputed = ImputedSites(sites, panel.core, probabilities)
        observed = replace(observed, typed_sites=observed.typed_sites - panel.core_sites.start)
        yield from self._encoded(RecordAssembler(imputed, target, observed, ploidy), window.core)
        self.runtime.summary.counts["windows"] += 1

    def _harmonise(self, target: Genotypes, panel: Sites, written: Span) -> HarmonisedCalls:
        matches = self.reference.match(self.contig, target.sites, panel)
        for fate, count in Counter(matches.fates[target.sites.between(*written)]).items():
            self.runtime.summary.counts[f"target_sites_{fate}"] += count
        return HarmonisedCalls.translate(target, panel, matches)

    def _ploidy(self, target: Genotypes) -> Ploidy:
        return Ploidy.infer(target.sites.positions, target.calls, self.study.target.contigs[self.contig].usual_ploidy)

    def _encoded(self, assembler: RecordAssembler, span: Span) -> Iterator[Encoded]:
        def encode_tile(tile_span: Span) -> tuple[Encoded, dict[str, int]]:
            tile = assembler.tile(tile_span)
            return self.encode(self.contig, tile.records, tile.probabilities), tile.counts

        for encoded, counts in self.runtime.workers.map(encode_tile, assembler.tile_spans(span)):
            self.runtime.summary.counts.update(counts)
            yield encoded
