"""Impute and write one contig, a window at a time."""

from collections import Counter
from dataclasses import asdict, dataclass, replace

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.base.threads import Workers
from csdtools.data.genetic_map import ContigMap
from csdtools.data.haplotypes import Haplotypes
from csdtools.data.panel import PanelChunk, ReferencePanel
from csdtools.data.ploidy import Ploidy
from csdtools.data.records import RecordWriter
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import Span
from csdtools.data.store import GenotypeStore
from csdtools.methods.impute.assembly import Assembly, Imputed
from csdtools.methods.impute.imputer import Imputer, RowProbabilities
from csdtools.methods.impute.markers import Markers
from csdtools.methods.impute.windows import Window, WindowLimits, WindowPanel, plan_windows
from csdtools.qc.harmonise import HarmonisedCalls
from csdtools.qc.matching import match_sites


@dataclass(frozen=True)
class SharedWork:
    """What all the contigs of a run have in common."""

    target: GenotypeStore
    panel: ReferencePanel
    imputer: Imputer
    writer: RecordWriter
    workers: Workers
    limits: WindowLimits
    doubt_strand: bool
    runtime: Runtime


class ContigRun:
    def __init__(self, work: SharedWork, name: str, chunks: list[PanelChunk], genetic_map: ContigMap) -> None:
        self._work, self._name, self._chunks, self._map = work, name, chunks, genetic_map
        self._contig = work.target.contigs[name]

    def write(self, spans: list[Span]) -> None:
        work, size = self._work, 2 * len(self._work.panel.samples)
        earlier_fits = len(work.imputer.fits)
        work.imputer.start_contig()
        for span in spans:
            done = span.first - 1
            for window in plan_windows(self._chunks, span, self._contig.positions, self._map, size, work.limits):
                self._pass_through(Span(done + 1, window.output.first - 1))
                self._impute(window)
                done = window.output.last
            self._pass_through(Span(done + 1, span.last))
        work.runtime.summary.fits += [
            {"chromosome": self._name, **asdict(rates)} for rates in work.imputer.fits[earlier_fits:]
        ]

    def _pass_through(self, span: Span) -> None:
        """Write the target's records where the panel has none."""
        haplotypes = Haplotypes.from_calls(np.empty((0, 2), np.int16), np.empty(0, np.int16))
        nothing = Imputed(Sites.join([]), haplotypes, RowProbabilities(np.zeros(1, np.int64), np.empty(0, np.uint32)))
        for target in self._work.target.batches(self._name, span):
            observed = self._observe(target, nothing.sites, span)
            self._write(Assembly(nothing, target, observed, self._ploidy(target), False), span)

    def _impute(self, window: Window) -> None:
        work = self._work
        advance = work.runtime.stage(
            f"imputing {self._name}:{window.output.first}-{window.output.last}", 2 * len(work.target.samples)
        )
        target = work.target.genotypes(self._name, window.reach)
        panel = WindowPanel(work.panel, self._chunks, window, work.workers)
        observed = self._observe(target, panel.sites, window.output)
        typed_sites, evidence = observed.evidence(panel.sites, work.doubt_strand)
        ends = window.core[0].first, window.core[-1].last
        markers = Markers.build(evidence, panel.runs(typed_sites), panel.core.present, ends, self._map.at)
        sites, ploidy = panel.sites[panel.core_sites], self._ploidy(target)
        wanted = np.asarray(ploidy.haplotypes().any(axis=0))
        probabilities = work.imputer.impute(
            markers, panel.core, self._map.at(sites.positions), panel.in_core(typed_sites), wanted, advance
        )
        observed = replace(observed, typed_sites=observed.typed_sites - panel.core_sites.start)
        assembly = Assembly(Imputed(sites, panel.core, probabilities), target, observed, ploidy, work.doubt_strand)
        self._write(assembly, window.output)
        work.runtime.summary.counts["windows"] += 1

    def _observe(self, target: Genotypes, panel: Sites, written: Span) -> HarmonisedCalls:
        matches = match_sites(target.sites, panel)
        for fate, count in Counter(matches.fates[target.sites.between(*written)]).items():
            self._work.runtime.summary.counts[f"target_sites_{fate}"] += count
        return HarmonisedCalls.translate(target, panel, matches)

    def _ploidy(self, target: Genotypes) -> Ploidy:
        return Ploidy.infer(target.sites.positions, target.calls, self._contig.usual_ploidy)

    def _write(self, assembly: Assembly, span: Span) -> None:
        work = self._work

        def encode(cut: tuple[int, int]) -> tuple[list[bytes], dict[str, int]]:
            tile = assembly.tile(cut)
            return work.writer.encode(self._name, tile.records, tile.probabilities), tile.counts

        for pieces, counts in work.workers.map(encode, assembly.cuts(*span)):
            work.writer.write(pieces)
            work.runtime.summary.counts.update(counts)
