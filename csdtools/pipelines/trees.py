"""Local trees of a file, at steps or chosen positions."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from csdtools.base.choices import MOST_TREE_SAMPLES, TreeMethod
from csdtools.base.errors import InputError, UsageError
from csdtools.base.runtime import Runtime
from csdtools.base.threads import Workers, per_thread
from csdtools.data.arrays import Float32, Int64
from csdtools.data.contigs import ContigNames, name_some
from csdtools.data.regions import Regions
from csdtools.inference.pairwise.decoding import all_pairs, decode, log_times
from csdtools.inference.pairwise.regions import Dating, Fitted, by_position
from csdtools.inference.pairwise.sites import PairSites
from csdtools.inference.pairwise.track import lay_track
from csdtools.io.tables.trees import is_tree_sequence, open_trees
from csdtools.methods.trees.local_trees import LeavingOneOut, Trees, draw_pairwise
from csdtools.pipelines.inputs import Inputs, StudyFiles
from csdtools.pipelines.pairs import read_pair_runs
from csdtools.qc.linked import LinkedRegion

_CELL_THETA = 0.5
_DRAWS_FOR_ESTIMATE = 4  # of leave-one-out
_NODES_AT_ONCE = 2**15


@dataclass(frozen=True)
class TreesJob:
    study: StudyFiles
    ancestral: bool
    dating: Dating
    output: Path
    method: TreeMethod = TreeMethod.PAIRWISE
    draws: int | None = None  # at each position; without them, one estimate
    at: Regions | None = None


def estimate_trees(job: TreesJob, runtime: Runtime) -> None:
    dating, summary = job.dating, runtime.summary
    if is_tree_sequence(job.output) and (job.draws or 1) > 1:
        raise UsageError("a .trees file has one tree at each position; give --draws 1, or write Newick")
    summary.facts["method"] = f"{job.method}, {'drawn' if job.draws else 'estimated'}"
    workers, inputs = runtime.workers, Inputs(job.study, runtime)
    if len(samples := inputs.source.samples) > MOST_TREE_SAMPLES:
        raise InputError(f"trees take {MOST_TREE_SAMPLES} samples at most; choose some with --samples-file")
    file = runtime.keep(open_trees(job.output, samples, bool(dating.mutation_rate)))
    runs = read_pair_runs(job.study, inputs, dating, job.ancestral, True, runtime)
    target = runs.target
    if is_tree_sequence(job.output) and len(target.contigs) > 1:
        raise InputError(
            f"a .trees file is of one chromosome, and {target.name} has {name_some(target.contigs)}; "
            "choose with --regions"
        )
    fits = runs.fit()
    wanted = _positions(job, [own.run for own in fits], inputs.scope.names, target.name)
    for number, (fitted, positions) in enumerate(zip(fits, wanted, strict=True)):
        run, haplotypes = fitted.run, np.flatnonzero(fitted.exists)
        if not len(positions):
            continue
        edges = np.concatenate([[run.span.first], (positions[1:] + positions[:-1] + 1) // 2, [run.reach + 1]])
        spans = np.column_stack([positions, edges[:-1], edges[1:]]).repeat(job.draws or 1, axis=0)
        maker = _Maker(job, fitted, runs.read(run, fitted.exists), positions, number, workers, runtime)
        for part, trees in _in_batches(maker.trees()):
            file.add(run.contig, spans[part], haplotypes, trees.merges, trees.times * fitted.unit)
        summary.counts["trees"] += len(spans)


def _positions(job: TreesJob, runs: list[LinkedRegion], names: ContigNames, source: str) -> list[Int64]:
    """For each run. Every part of the request must have some."""
    found = [[np.empty(0, np.int64)] for _ in runs]
    for text in filter(None, job.at.parts) if job.at else [None]:
        region, count = Regions(text), 0
        for run, parts in zip(runs, found, strict=True):
            for span in region.on(run.contig, names):
                first, last = max(span.first, run.span.first), min(span.last, run.reach)
                parts.append(
                    np.arange(first, last + 1) if span.first == span.last else job.dating.positions(first, last)
                )
                count += len(parts[-1])
        if not count:
            where = f"{text}; check --at" if text else f"a multiple of {job.dating.step:,}; give a smaller --step"
            raise InputError(f"the records of {source} do not reach over {where}")
    return [np.unique(np.concatenate(parts)) for parts in found]


def _in_batches(parts: Iterator[Trees]) -> Iterator[tuple[slice, Trees]]:
    done = 0
    for first in parts:
        batch = [first]
        while len(batch) * first.times.size < _NODES_AT_ONCE and (more := next(parts, None)):
            batch.append(more)
        trees = Trees(*map(np.concatenate, zip(*batch, strict=True)))
        yield slice(done, done := done + len(trees.times)), trees


@dataclass(frozen=True)
class _Maker:
    job: TreesJob
    fitted: Fitted
    sites: PairSites
    positions: Int64
    number: int  # of the run
    workers: Workers
    runtime: Runtime

    def trees(self) -> Iterator[Trees]:
        if self.job.method is TreeMethod.PAIRWISE:
            return self._pairwise()
        return self._leaving_one_out()

    def _random(self, position: int) -> np.random.Generator:
        return np.random.default_rng([self.runtime.seed, self.number, position])

    def _pairwise(self) -> Iterator[Trees]:
        model, draws, haplotypes = self.fitted.model, self.job.draws, np.flatnonzero(self.fitted.exists)
        pairs = all_pairs(haplotypes)
        advance = self.runtime.stage(f"decoding {self.fitted.run.contig}", len(pairs))
        track, wanted = lay_track(self.sites, model, _CELL_THETA, self.positions)

        def digest(posteriors: Float32) -> Float32:
            return posteriors if draws else log_times(posteriors, model.clock)[..., :1]

        def decoded() -> Iterator[Float32]:
            for some, _, values in decode(track, wanted, pairs, self.workers, digest):
                advance(len(some))
                yield values

        def build(block: tuple[slice, Float32]) -> list[Trees]:
            if not draws:
                return [Trees.nearest(block[1][..., 0])]
            places = zip(self.positions[block[0]].tolist(), block[1], strict=True)
            return [draw_pairwise(own, len(haplotypes), model, draws, self._random(at)) for at, own in places]

        for trees in self.workers.map(build, by_position(decoded())):
            yield from trees

    def _leaving_one_out(self) -> Iterator[Trees]:
        advance = self.runtime.stage(f"drawing trees on {self.fitted.run.contig}", len(self.positions))
        sampler = per_thread(lambda: LeavingOneOut(self.sites, np.flatnonzero(self.fitted.exists), self.fitted.model))

        def build(position: int) -> Trees:
            trees = sampler().draw(position, self.job.draws or _DRAWS_FOR_ESTIMATE, self._random(position))
            return trees if self.job.draws else trees.summed_up()

        for trees in self.workers.map(build, self.positions.tolist()):
            advance(1)
            yield trees
