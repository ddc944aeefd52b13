"""Local ancestry: the posterior deme in which a haplotype is absorbed by the samples that have demes.

A haplotype with no deme starts in an extra deme that has no donors, and soon leaves it for any of the others. How soon
it leaves is the age of the admixture, and sets the length of its tracts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.base.threads import Workers
from csdtools.data.arrays import Float32, Float64, Int8, Int32, Int64
from csdtools.data.demes import NO_DEME
from csdtools.data.spans import Span
from csdtools.data.windows import Window
from csdtools.inference.csd.decoding import Posterior
from csdtools.inference.csd.fitting import watterson_sum
from csdtools.inference.csd.terms import DemeLabels, ScaledRates, Term
from csdtools.inference.peaks import joint_peak
from csdtools.inference.structured.sites import SpacedSites, StructuredStudy
from csdtools.inference.structured.surface import CSD, IslandParameters, StructuredSurface
from csdtools.model.demes import Demes
from csdtools.qc.linked import LinkedRegion

_CORE_SITES = 2**15
_FLANK_SITES = 2**12
_CALLS_IN_CORE = 2**27
_QUERIES = 6  # The fit uses this many haplotypes with a deme, and as many without.
_FIRST_MIGRATION = 3
_FIRST_LEAVING = 1000  # The search starts from this rate of leaving the extra deme.
_SEARCH_RANGE = np.log([1e3, 1e4, 1e3, 1e3])  # θ, ρ, migration and leaving may move this far from their starts.


class AncestryBlock(NamedTuple):
    contig: str
    positions: Int64
    haplotypes: Int32  # These are the ones that have a call in the window.
    probabilities: Float32  # [position, haplotype, deme]


def infer_ancestry(study: StructuredStudy, step: int, runtime: Runtime) -> Iterator[AncestryBlock]:
    """Yield the probabilities at each multiple of `step`, a window at a time."""
    names, demes, sizes = study.membership
    labels = np.repeat(np.where(demes == NO_DEME, np.int8(len(names)), demes), 2)
    decoder = _AncestryDecoder(labels, sizes, runtime.workers)
    runtime.stage("fitting the rates")
    point = decoder.fit(study)
    fitted = {**point.rates._asdict(), "migration": point.demes.migration[0, 1]}
    runtime.summary.fits.append({name: float(f"{value:.2g}") for name, value in fitted.items()})
    num_positions = 0
    for run in study.linked.runs:
        advance = runtime.stage(f"decoding {run.contig}", run.reach - run.span.first + 1)
        for (core, _), positions, sites in _windows(study, run):
            wanted = np.arange(core.first + -core.first % step, core.last + 1, step)
            if len(wanted) and decoder.has_donors(present := _called_haplotypes(sites)):
                nearest = np.interp(wanted, positions, np.arange(len(positions))).round().astype(int)
                yield AncestryBlock(run.contig, wanted, present, decoder.decode(point, sites, present, nearest))
                num_positions += len(wanted)
            advance(core.last + 1 - core.first)
    if not num_positions:
        raise InputError(f"{study.linked.name} does not reach over a multiple of {step:,}; give a smaller --step")
    runtime.summary.counts["positions"] = num_positions


def _windows(
    study: StructuredStudy, run: LinkedRegion, counting: bool = True
) -> Iterator[tuple[Window, Int64, SpacedSites]]:
    """Cut a run into windows of positions as it is read, and yield each with the sites in its reach."""
    core_sites = int(np.clip(_CALLS_IN_CORE // (2 * len(study.linked.samples)), _FLANK_SITES, _CORE_SITES))
    layout = study.linked.layout(run)
    first = run.span.first
    positions = np.empty(0, np.int64)
    parts: list[SpacedSites] = []
    for piece in study.pieces(run, counting):
        if len(positions) >= core_sites + 2 * _FLANK_SITES:
            sites = SpacedSites.join(parts)
            core = Span(first, int(positions[-_FLANK_SITES]))
            yield Window(core, Span(int(positions[0]), int(positions[-1]))), positions, sites
            first = core.last + 1
            positions = positions[-2 * _FLANK_SITES :]
            parts = [sites.take(slice(-2 * _FLANK_SITES, None))]
        parts.append(SpacedSites.of(layout, piece.positions, piece.target, int(positions[-1]) if parts else None))
        positions = np.append(positions, piece.positions)
    if parts:
        yield Window(Span(first, run.reach), Span(int(positions[0]), run.reach)), positions, SpacedSites.join(parts)


def _called_haplotypes(sites: SpacedSites) -> Int32:
    return np.flatnonzero(sites.alleles.max(axis=0) >= 0).astype(np.int32)


@dataclass(frozen=True)
class _AncestryDecoder:
    labels: Int8  # Each haplotype's deme is given, and the extra deme has the last number.
    sizes: Float64
    workers: Workers

    def has_donors(self, present: Int32) -> bool:
        return len(np.unique(present[self.labels[present] < len(self.sizes)] // 2)) > 1

    def fit(self, study: StructuredStudy) -> IslandParameters:
        """Find the rates under which a few haplotypes in one window are likeliest. They are settings, not estimates."""
        _, _, sites = next(_windows(study, study.longest_run, counting=False))
        present = _called_haplotypes(sites)
        diversity = watterson_sum(sites.alleles) / int(sites.loci.sum()) if self.has_donors(present) else 0
        if not diversity:
            raise InputError(f"{study.linked.name} lacks variants in samples that have demes; check their demes")
        is_admixed = self.labels[present] == len(self.sizes)
        kinds = [kind for kind in (present[is_admixed], present[~is_admixed]) if len(kind)]
        queries = np.unique([kind[np.linspace(0, len(kind) - 1, _QUERIES).astype(int)] for kind in kinds])
        terms = [self._term(query, present) for query in queries.tolist()]
        surface = StructuredSurface(sites.block(), self.labels, len(self.sizes) + 1, terms, self.workers)
        rho = diversity if study.rho is None else study.rho
        start = np.array([study.theta or diversity, rho, _FIRST_MIGRATION, _FIRST_LEAVING])
        is_free = np.array([study.theta is None, study.rho is None, True, is_admixed.any()])

        def point(log_ratios: Float64) -> IslandParameters:
            values = start.copy()
            values[is_free] *= np.exp(log_ratios)
            migration = np.pad(np.full((len(self.sizes), len(self.sizes)), values[2]), (0, 1))
            migration[-1] = values[3] / len(self.sizes)
            demes = Demes(np.append(self.sizes, 1e-9 * self.sizes.sum()), migration)
            return IslandParameters(demes, ScaledRates(*values[:2].tolist()))

        def blocks(points: Float64) -> Float64:
            return surface.at(list(map(point, points))) / 10  # The search then stops sooner.

        return point(joint_peak(blocks, np.zeros(is_free.sum()), -_SEARCH_RANGE[is_free], _SEARCH_RANGE[is_free]))

    def decode(self, point: IslandParameters, sites: SpacedSites, present: Int32, wanted: Int64) -> Float32:
        """Return the probabilities as [wanted site, present haplotype, deme]."""
        block = sites.block()
        # If an admixed lineage could migrate on from its source, its deme of absorption would say less of that source.
        only_leaving = point.demes.migration.copy()
        only_leaving[:-1] = 0
        native = DemeLabels(point.demes, self.labels, self.labels)
        admixed = DemeLabels(Demes(point.demes.sizes, only_leaving), self.labels, self.labels)
        tables = cache(lambda setting: CSD.tables(block, setting, point.rates))

        def posterior(query: int) -> Float32:
            term = (admixed if self.labels[query] == len(self.sizes) else native).place(self._term(query, present))
            return Posterior(tables(term.setting), block, term).demes[wanted, :-1].astype(np.float32)

        return np.stack(list(self.workers.map(posterior, present.tolist())), axis=1)

    def _term(self, query: int, present: Int32) -> Term:
        """A sample's other haplotype is no donor, since in an inbred line it would be the only one to be copied."""
        return Term(query, present[(self.labels[present] < len(self.sizes)) & (present // 2 != query // 2)])
