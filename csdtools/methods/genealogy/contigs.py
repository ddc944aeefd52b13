"""Infer a tskit tree sequence for each contig of a study. A base's coordinate is its position less one."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import tskit

from csdtools import __version__
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Bool, Int64
from csdtools.data.demes import DemeMembership
from csdtools.data.spans import Span
from csdtools.inference.pairwise.study import AncestralLookup, FittedRegions, PairStudy
from csdtools.methods.genealogy.mutations import KnownClade, MutationMapper
from csdtools.methods.genealogy.sites import called_sites
from csdtools.methods.genealogy.windows import WindowGenealogy, infer_windows
from csdtools.qc.linked import LinkedRegion
from csdtools.qc.study import Study

_JSON = tskit.MetadataSchema.permissive_json()


class _RunGenealogy(NamedTuple):
    run: LinkedRegion
    region: FittedRegions
    offset: int  # A place in the windows is a position plus this.
    windows: list[WindowGenealogy]


@dataclass(frozen=True)
class GenealogyJob:
    study: Study  # It must be phased.
    pair_study: PairStudy
    demes: DemeMembership | None = None
    ancestral: AncestralLookup | None = None
    parameters: dict[str, Any] = field(default_factory=dict)  # These go into the provenance.

    def tree_sequences(
        self, regions: list[FittedRegions], runtime: Runtime
    ) -> Iterator[tuple[str, tskit.TreeSequence]]:
        for contig, parts in groupby(self._runs(regions, runtime), lambda part: part.run.contig):
            trees = self._tree_sequence(contig, list(parts), runtime)
            runtime.summary.counts.update(
                trees=trees.num_trees,
                edges=trees.num_edges,
                sites_written=trees.num_sites,
                sites_with_several_mutations=int(np.count_nonzero(np.bincount(trees.mutations_site) > 1)),
            )
            yield contig, trees

    def _runs(self, regions: list[FittedRegions], runtime: Runtime) -> Iterator[_RunGenealogy]:
        for region in regions:
            windows = list(infer_windows(region, self.pair_study.sites(region.joined, region.exists), runtime))
            for run, offset in zip(region.joined.runs, region.joined.offsets.tolist(), strict=True):
                yield _RunGenealogy(run, region, offset, windows)

    def _tree_sequence(self, contig: str, parts: list[_RunGenealogy], runtime: Runtime) -> tskit.TreeSequence:
        exists = np.any([part.region.exists for part in parts], axis=0)
        spans = self._spans(contig, [part.run for part in parts])
        tables = self._described(contig, parts[0].region, exists, spans[-1].last)
        clades = [_add_trees(tables, part, span, exists) for part, span in zip(parts, spans, strict=True)]
        tables.sort()
        tables.build_index()
        mapper = MutationMapper(tables, np.flatnonzero(exists))
        for part, span, known in zip(parts, spans, clades, strict=True):
            sites = called_sites(self.study.target.batches(contig, span))
            mapper.add(sites, part.region.exists, known, self._given_alleles(contig))
        mapper.write(tables)
        runtime.summary.counts["missing_calls_filled"] += mapper.missing_calls
        return tables.tree_sequence()

    def _spans(self, contig: str, runs: list[LinkedRegion]) -> list[Span]:
        """Widen the regions to take in the masked records beyond their ends. Position 0 has no coordinate."""
        positions = self.study.target.contigs[contig].positions
        spans = [Span(run.span.first, run.reach) for run in runs]
        for asked in self.study.scope.spans(contig):
            inside = positions[(positions >= asked.first) & (positions <= asked.last)]
            if numbers := [number for number, span in enumerate(spans) if asked.first <= span.first <= asked.last]:
                first = spans[numbers[0]]
                spans[numbers[0]] = Span(int(inside.min(initial=first.first)), first.last)
                last = spans[numbers[-1]]
                spans[numbers[-1]] = Span(last.first, int(inside.max(initial=last.last)))
        return [Span(max(first, 1), max(last, 1)) for first, last in spans]

    def _given_alleles(self, contig: str) -> dict[int, int]:
        if not self.ancestral:
            return {}
        positions = np.unique(self.study.target.contigs[contig].positions)
        return dict(zip(positions.tolist(), self.ancestral(contig, positions).tolist(), strict=True))

    def _described(self, contig: str, region: FittedRegions, exists: Bool, length: int) -> tskit.TableCollection:
        """Make tables that have the samples, their demes, the fit and the provenance."""
        samples = self.study.target.samples
        rate = self.pair_study.settings.mutation_rate
        tables = tskit.TableCollection(length)
        tables.time_units = "generations" if rate else "coalescent units"
        for described in tables, tables.populations, tables.individuals, tables.nodes, tables.sites:
            described.metadata_schema = _JSON
        tables.metadata = {"contig": contig}
        for name in self.demes.names if self.demes else []:
            tables.populations.add_row({"name": name, "description": ""})
        for name in samples:
            tables.individuals.add_row(metadata={"name": name})
        for haplotype in np.flatnonzero(exists).tolist():
            sample, hap = divmod(haplotype, 2)
            deme = int(self.demes.demes[sample]) if self.demes else tskit.NULL
            tables.nodes.add_row(tskit.NODE_IS_SAMPLE, 0, deme, sample, {"name": samples[sample], "hap": hap + 1})
        fit = {"mutation_rate": rate, "theta": region.model.theta, "rho": region.model.rho}
        record = {
            "schema_version": "1.0.0",
            "software": {"name": "csdtools", "version": __version__},
            "parameters": {"command": "trees", **self.parameters, **fit},
            "environment": tskit.provenance.get_environment(),
        }
        tables.provenances.add_row(json.dumps(record))
        return tables


def _add_trees(tables: tskit.TableCollection, part: _RunGenealogy, span: Span, exists: Bool) -> dict[int, KnownClade]:
    """Add the nodes and edges of a region, whose outer trees are stretched over the span. Return clades by position."""
    first = part.run.span.first
    end = part.run.reach + 1
    clades: dict[int, KnownClade] = {}
    for window in part.windows:
        lefts, rights = (window.edges[:2] - part.offset).clip(first, end)
        lefts[lefts == first] = span.first
        rights[rights == end] = span.last + 1
        kept = (window.edges[0] - part.offset < end) & (window.edges[1] - part.offset > first) & (lefts < rights)
        parents, children = window.edges[2:, kept]
        used = np.unique(parents)
        numbers: Int64 = np.append(np.cumsum(exists) - 1, np.full(len(window.times), tskit.NULL))
        numbers[used] = len(tables.nodes) + np.arange(len(used))
        tables.nodes.append_columns(flags=np.zeros(len(used), np.uint32), time=window.times[used - window.first_node])
        ends = numbers[parents].astype(np.int32), numbers[children].astype(np.int32)
        tables.edges.append_columns(lefts[kept] - 1.0, rights[kept] - 1.0, *ends)
        inside = slice(*np.searchsorted(window.places - part.offset, [first, end]))
        columns = numbers[window.mutated[inside]], window.carriers[inside], window.miscalls[inside]
        known = map(KnownClade, *(column.tolist() for column in columns), strict=True)
        clades.update(zip((window.places[inside] - part.offset).tolist(), known, strict=True))
    return clades
