"""Local trees along a study, at steps or at chosen positions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from csdtools.base.choices import MOST_TREE_SAMPLES, TreeMethod
from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.base.threads import per_thread
from csdtools.data.arrays import Float32, Int64
from csdtools.data.regions import Regions
from csdtools.data.trees import TreeBatch
from csdtools.inference.pairwise.decoding import all_pairs, by_position, decode, log_times
from csdtools.inference.pairwise.hmm_tables import tables_around
from csdtools.inference.pairwise.sites import PairSites
from csdtools.inference.pairwise.study import FittedRegions, PairStudy
from csdtools.methods.trees.sampling import LeaveOneOutTrees, Trees, draw_pairwise
from csdtools.qc.linked import LinkedRegion

_CELL_THETA = 0.5
_DRAWS_FOR_ESTIMATE = 4  # A leave-one-out estimate is the consensus of this many draws.
_NODES_AT_ONCE = 2**15


def check_tree_samples(count: int) -> None:
    if count > MOST_TREE_SAMPLES:
        raise InputError(
            f"separate trees take {MOST_TREE_SAMPLES} samples at most; choose some with --samples-file, "
            "or write the whole genealogy to a .trees file"
        )


def local_trees(
    study: PairStudy,
    regions: list[FittedRegions],
    method: TreeMethod,
    draws: int | None,
    at: Regions | None,
    runtime: Runtime,
) -> Iterator[TreeBatch]:
    """Yield so many `draws` at each position, or else one estimate."""
    chosen = iter(_positions(study, [run for region in regions for run in region.joined.runs], at))
    for number, region in enumerate(regions):
        joined, exists, _, unit = region
        positions = [next(chosen) for _ in joined.runs]
        places = joined.places(positions)
        if not len(places):
            continue
        spans = np.concatenate([_spans(run, part) for run, part in zip(joined.runs, positions, strict=True)])
        rows = np.column_stack([places, spans]).repeat(draws or 1, axis=0)
        builder = _TreeBuilder(region, number, study.sites(joined, exists), places, draws, runtime)
        runtime.summary.counts["trees"] += len(rows)
        leaves = np.flatnonzero(exists)
        for merges, times in _joined(builder.pairwise() if method is TreeMethod.PAIRWISE else builder.leave_one_out()):
            batch, rows = np.split(rows, [len(times)])
            for run, part, in_run in joined.split(batch[:, 0]):
                yield TreeBatch(run.contig, in_run, batch[part, 1:], leaves, merges[part], times[part] * unit)


def _spans(run: LinkedRegion, positions: Int64) -> Int64:
    """Return [position, 2]: each tree reaches halfway to its neighbours."""
    edges = np.concatenate([[run.span.first], (positions[1:] + positions[:-1] + 1) // 2, [run.reach + 1]])
    return np.column_stack([edges[:-1], edges[1:]])[: len(positions)]


def _positions(study: PairStudy, runs: list[LinkedRegion], at: Regions | None) -> list[Int64]:
    """List the positions of the trees in each region. Every part of the request must have some."""
    chosen = [[np.empty(0, np.int64)] for _ in runs]
    for text in filter(None, at.parts) if at else [None]:
        request = Regions(text)
        count = 0
        for run, parts in zip(runs, chosen, strict=True):
            for span in request.on(run.contig, study.names):
                first = max(span.first, run.span.first)
                last = min(span.last, run.reach)
                if span.first == span.last:
                    parts.append(np.arange(first, last + 1))
                else:
                    parts.append(study.settings.positions(first, last) if text else study.positions(run))
                count += len(parts[-1])
        if not count:
            where = f"{text}; check --at" if text else f"a multiple of {study.settings.step:,}; give a smaller --step"
            raise InputError(f"the records of {study.name} do not reach over {where}")
    return [np.unique(np.concatenate(parts)) for parts in chosen]


def _joined(parts: Iterator[Trees]) -> Iterator[Trees]:
    """Join small sets of trees, since the writers have a cost for each batch."""
    for first in parts:
        batch = [first]
        while len(batch) * first.times.size < _NODES_AT_ONCE and (more := next(parts, None)):
            batch.append(more)
        yield Trees(*map(np.concatenate, zip(*batch, strict=True)))


@dataclass(frozen=True)
class _TreeBuilder:
    region: FittedRegions
    region_number: int
    sites: PairSites
    places: Int64
    draws: int | None
    runtime: Runtime

    def pairwise(self) -> Iterator[Trees]:
        joined, exists, model, _ = self.region
        haplotypes = np.flatnonzero(exists)
        pairs = all_pairs(haplotypes)
        advance = self.runtime.stage(f"decoding {joined.name}", len(pairs))
        tables, cells = tables_around(self.sites, model, _CELL_THETA, self.places)

        def reduce(posteriors: Float32) -> Float32:
            return posteriors if self.draws else log_times(posteriors, model.prior)[..., :1]

        def decoded() -> Iterator[Float32]:
            for batch, _, values in decode(tables, cells, pairs, self.runtime.workers, reduce):
                advance(len(batch))
                yield values

        def build(task: tuple[slice, Float32]) -> list[Trees]:
            block, values = task
            if not self.draws:
                return [Trees.clustered(values[..., 0])]
            return [
                draw_pairwise(posteriors, len(haplotypes), model.prior, self.draws, self._random(position))
                for position, posteriors in zip(self.places[block].tolist(), values, strict=True)
            ]

        for trees in self.runtime.workers.map(build, by_position(decoded(), self.runtime)):
            yield from trees

    def leave_one_out(self) -> Iterator[Trees]:
        joined, exists, model, _ = self.region
        advance = self.runtime.stage(f"drawing trees on {joined.name}", len(self.places))
        sampler = per_thread(lambda: LeaveOneOutTrees(self.sites, exists, model))

        def build(position: int) -> Trees:
            trees = sampler().draw(position, self.draws or _DRAWS_FOR_ESTIMATE, self._random(position))
            return trees if self.draws else trees.consensus()

        for trees in self.runtime.workers.map(build, self.places.tolist()):
            advance(1)
            yield trees

    def _random(self, position: int) -> np.random.Generator:
        """Each position has its own stream, so that the draws do not depend on the number of threads."""
        return np.random.default_rng([self.runtime.seed, self.region_number, position])
