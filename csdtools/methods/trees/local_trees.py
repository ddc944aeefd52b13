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
from csdtools.inference.pairwise.study import FittedRegion, PairStudy
from csdtools.methods.trees.sampling import LeaveOneOutTrees, Trees, draw_pairwise

_CELL_THETA = 0.5
_DRAWS_FOR_ESTIMATE = 4  # A leave-one-out estimate is the consensus of this many draws.
_NODES_AT_ONCE = 2**15


def check_tree_samples(count: int) -> None:
    if count > MOST_TREE_SAMPLES:
        raise InputError(f"trees take {MOST_TREE_SAMPLES} samples at most; choose some with --samples-file")


def local_trees(
    study: PairStudy, method: TreeMethod, draws: int | None, at: Regions | None, runtime: Runtime
) -> Iterator[TreeBatch]:
    """Fit the study, and yield so many `draws` at each position, or else one estimate."""
    regions = study.fit()
    for number, (region, positions) in enumerate(zip(regions, _positions(study, regions, at), strict=True)):
        if not len(positions):
            continue
        run, exists, _, unit = region
        edges = np.concatenate([[run.span.first], (positions[1:] + positions[:-1] + 1) // 2, [run.reach + 1]])
        places = np.column_stack([positions, edges[:-1], edges[1:]]).repeat(draws or 1, axis=0)
        builder = _TreeBuilder(region, number, study.sites(run, exists), positions, draws, runtime)
        runtime.summary.counts["trees"] += len(places)
        for merges, times in _joined(builder.pairwise() if method is TreeMethod.PAIRWISE else builder.leave_one_out()):
            batch, places = np.split(places, [len(times)])
            yield TreeBatch(run.contig, batch[:, 0], batch[:, 1:], np.flatnonzero(exists), merges, times * unit)


def _positions(study: PairStudy, regions: list[FittedRegion], at: Regions | None) -> list[Int64]:
    """List the positions of the trees in each region. Every part of the request must have some."""
    chosen = [[np.empty(0, np.int64)] for _ in regions]
    for text in filter(None, at.parts) if at else [None]:
        request = Regions(text)
        count = 0
        for (run, *_), parts in zip(regions, chosen, strict=True):
            for span in request.on(run.contig, study.names):
                first = max(span.first, run.span.first)
                last = min(span.last, run.reach)
                is_one_base = span.first == span.last
                parts.append(np.arange(first, last + 1) if is_one_base else study.settings.positions(first, last))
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
    region: FittedRegion
    region_number: int
    sites: PairSites
    positions: Int64
    draws: int | None
    runtime: Runtime

    def pairwise(self) -> Iterator[Trees]:
        run, exists, model, _ = self.region
        haplotypes = np.flatnonzero(exists)
        pairs = all_pairs(haplotypes)
        advance = self.runtime.stage(f"decoding {run.contig}", len(pairs))
        tables, cells = tables_around(self.sites, model, _CELL_THETA, self.positions)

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
                for position, posteriors in zip(self.positions[block].tolist(), values, strict=True)
            ]

        for trees in self.runtime.workers.map(build, by_position(decoded(), self.runtime)):
            yield from trees

    def leave_one_out(self) -> Iterator[Trees]:
        run, exists, model, _ = self.region
        advance = self.runtime.stage(f"drawing trees on {run.contig}", len(self.positions))
        sampler = per_thread(lambda: LeaveOneOutTrees(self.sites, exists, model))

        def build(position: int) -> Trees:
            trees = sampler().draw(position, self.draws or _DRAWS_FOR_ESTIMATE, self._random(position))
            return trees if self.draws else trees.consensus()

        for trees in self.runtime.workers.map(build, self.positions.tolist()):
            advance(1)
            yield trees

    def _random(self, position: int) -> np.random.Generator:
        """Each position has its own stream, so that the draws do not depend on the number of threads."""
        return np.random.default_rng([self.runtime.seed, self.region_number, position])
