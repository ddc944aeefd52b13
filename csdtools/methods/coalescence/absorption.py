"""When, and into which donors, a panel absorbs haplotypes: the SMC's posterior at chosen sites (thesis, 3.3.3)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import IO, NamedTuple

import numpy as np

from csdtools._core.hmm import coalescence, forward
from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.base.spool import Spool
from csdtools.base.threads import Workers
from csdtools.data.arrays import Float32, Float64, Int32, Int64
from csdtools.data.haplotypes import MISSING
from csdtools.inference.csd.composite import HaplotypeRoles
from csdtools.inference.csd.terms import Partitioner, ScaledRates, SiteBlock, SiteBlockSpool, Term
from csdtools.inference.pairwise.decoding import by_position
from csdtools.inference.pairwise.scaffolds import observed_bases
from csdtools.inference.pairwise.study import TimeSettings
from csdtools.inference.size_history import SizeHistory
from csdtools.inference.spectrum import Spectrum
from csdtools.methods.coalescence.panel_model import PanelFitter, PanelModel, joined_windows
from csdtools.methods.coalescence.panel_pairs import QUERIES, absorption_prior, fit_pairs, spread
from csdtools.model.absorption import AbsorptionChain, PanelVariation, by_frequency
from csdtools.model.tables import ForwardTables
from csdtools.qc.linked import LinkedRegion, LinkedStudy
from csdtools.qc.study import Study

CLOSEST = 3  # This many donors are named.
_VALUES_AT_ONCE = 2**24  # No more values than this wait at the edges of windows.
_PAIRED_SITES = 4000  # Short regions are added to the fit of pairs until they have this many sites.
_FITTED_CALLS = 64_000  # The fit against the whole panel looks at about this many of the target's alleles.


class AbsorptionBlock(NamedTuple):
    contig: str
    positions: Int64
    haplotypes: Int32
    logs: Float32  # [position, haplotype, 3] has the logs of the time and of the ends of its 95% interval.
    donors: Int32  # [position, haplotype, rank] is a haplotype of the panel, or -1 if it has too few.
    probabilities: Float32


class _PanelRegion(NamedTuple):
    run: LinkedRegion
    positions: Int64
    windows: SiteBlockSpool
    wanted: list[Int64]  # These are the positions, as sites of each window.
    roles: HaplotypeRoles
    spectrum: Spectrum  # This is the panel's.


def absorption_times(study: Study, settings: TimeSettings, runtime: Runtime) -> Iterator[AbsorptionBlock]:
    """Fit θ and ρ, and decode each haplotype of a phased study against its panel."""
    assert study.panel
    linked = LinkedStudy(study, settings.coverage, runtime.summary)
    linked.require_sequence("times")
    runtime.stage("building partitions, and fitting θ and ρ")
    file = runtime.scratch()
    panel_size = 2 * len(study.panel.panel.samples)
    has_many = len(study.target.contigs) > 1
    every = (_read(linked, run, settings.positions_in(run.span, has_many), file, panel_size) for run in linked.runs)
    regions = [part for part in every if len(part.positions) and len(part.roles.queries) and len(part.roles.panel)]
    if not any(region.spectrum.variants for region in regions):
        raise InputError(
            f"{linked.name} and the reference share no region that varies and has a multiple of {settings.step:,}; "
            "check both, or give a smaller --step"
        )
    theta, model = _fit(linked, regions, runtime)
    runtime.summary.counts["samples"] = len(linked.samples)
    unit = theta / (2 * settings.mutation_rate) if settings.mutation_rate else 1
    for run, positions, windows, wanted, roles, *_ in regions:
        runtime.stage(f"decoding {run.contig}")
        batches = absorptions(windows, wanted, roles.queries, roles.panel, model, runtime.workers)
        for block, values in by_position(batches, runtime):
            logs, donors, shares = np.split(values, [3, 3 + CLOSEST], axis=2)
            yield AbsorptionBlock(
                run.contig,
                positions[block],
                roles.queries,
                logs + np.log(unit),
                donors.astype(np.int32),
                shares.clip(0),
            )


def _fit(study: LinkedStudy, regions: list[_PanelRegion], runtime: Runtime) -> tuple[float, PanelModel]:
    """Return θ as it would be with no filter and no miscalls, and the model."""
    bases = sum(region.windows.loci for region in regions)
    size = max(len(region.roles.panel) for region in regions)
    spectrum = Spectrum.join(region.spectrum for region in regions)
    spectra, called = spectrum.folded(size, np.random.default_rng(runtime.seed))
    sites = spectra.sum(axis=0) + 1 / called  # No count is then without sites.
    minors = float(sites @ np.arange(1, len(sites) + 1)) / called
    variation = PanelVariation(spectrum.variants / bases, minors / bases, float(sites[0]) / called / bases)
    history = SizeHistory.fit(spectra, called, bases) if spectra.any() else SizeHistory.constant(1 / bases)
    longest = sorted(regions, key=lambda region: -region.windows.sites)
    run = longest[0].run
    roles = longest[0].roles
    count = np.searchsorted(np.cumsum([region.windows.sites for region in longest]), _PAIRED_SITES) + 1
    pairs = fit_pairs(study, [region.run for region in longest[:count]], roles, history, runtime)
    times = absorption_prior(pairs, history, len(roles.panel), len(observed_bases(run)) + 1)
    # Both a haplotype's branch and its donor's recombine, and the CSD has only the first.
    first = PanelModel(ScaledRates(pairs.theta, 2 * pairs.rho), AbsorptionChain(times, variation))
    terms = [Term(query, roles.panel) for query in spread(roles.queries, QUERIES).tolist()]
    window = _pilot(longest, min(_FITTED_CALLS // len(terms), _VALUES_AT_ONCE // size), runtime.seed)
    model = PanelFitter(window, terms, runtime.workers).fit(first, bool(history.frequency_filter))
    chain = model.chain
    false_differences = 2 * (chain.miscalls * variation.variants + chain.false_singletons)
    rates = {"theta": pairs.theta, "effective_rho": model.rates.rho, "false_differences": false_differences}
    runtime.summary.fits.append({name: float(f"{rate:.3g}") for name, rate in rates.items()} | history.departures())
    return pairs.theta, model


def _pilot(regions: list[_PanelRegion], sites: int, seed: int) -> SiteBlock:
    """Join windows, which are drawn at random, until they have so many sites."""
    choices = [(region.windows, number) for region in regions for number in range(len(region.windows))]
    chosen = []
    for choice in np.random.default_rng(seed).permutation(len(choices)).tolist():
        windows, number = choices[choice]
        chosen.append(windows[number])
        if (sites := sites - len(chosen[-1].gaps)) <= 0:
            break
    return joined_windows(chosen)


def _read(study: LinkedStudy, run: LinkedRegion, positions: Int64, file: IO[bytes], panel_size: int) -> _PanelRegion:
    """Cut a region into windows, in which the positions to report are sites too."""
    windows = SiteBlockSpool(file)
    wanted = []
    spectrum = Spectrum()
    partitioner = Partitioner(study.layout(run), coalescence.INTERVALS)
    unphased = np.zeros_like(study.unphased)
    in_panel = np.zeros(panel_size, bool)
    in_target = np.zeros(0, bool)
    most = partitioner.most_sites(panel_size + 2 * len(unphased))
    for piece in study.pieces(replace(run, variants=np.union1d(run.variants, positions)), most, unphased):
        is_observed = observed_bases(run).contains(piece.positions)
        piece.target[~is_observed] = MISSING
        spectrum.add(piece.panel[is_observed])
        windows.add(partitioner.block(piece.positions, *by_frequency(piece.panel, piece.target)))
        wanted.append(np.flatnonzero(np.isin(piece.positions, positions)))
        in_panel |= piece.panel.max(axis=0) >= 0
        in_target = piece.exists
    queries, donors = (np.flatnonzero(exists).astype(np.int32) for exists in (in_target, in_panel))
    roles = HaplotypeRoles(queries, donors, panel_size, unphased.repeat(2))
    return _PanelRegion(run, positions, windows, wanted, roles, spectrum)


def absorptions(
    windows: Spool[SiteBlock],
    wanted: Sequence[Int64],
    queries: Int32,
    donors: Int32,
    model: PanelModel,
    workers: Workers,
) -> Iterator[Float32]:
    """Yield [query, site, value] at each window's `wanted` sites, for a batch of queries at a time.

    The values are the logs of the coalescent time and its interval's ends, the closest donors, and their probabilities.
    """
    size = max(_VALUES_AT_ONCE // (len(windows) * len(donors) * coalescence.INTERVALS), workers.count)
    for first in range(0, len(queries), size):
        batch = queries[first : first + size].tolist()
        behind: list[list[Float64 | None]] = [[None] * len(batch)]
        for number in range(len(windows) - 1, 0, -1):
            passes = _WindowPasses(windows[number], donors, model)
            behind.append(list(workers.map(passes.back, zip(batch, behind[-1], strict=True))))
        ahead: Sequence[Float64 | None] = [None] * len(batch)
        parts = []
        for number, sites in enumerate(wanted):
            decode = partial(_WindowPasses(windows[number], donors, model).decode, sites=sites.tolist())
            ahead, values = zip(*workers.map(decode, zip(batch, ahead, behind.pop(), strict=True)), strict=True)
            parts.append(values)
        yield np.concatenate(parts, axis=1)


class _WindowPasses:
    """The passes over one window. Their values are [donor, interval], and are None at the ends of the region."""

    def __init__(self, window: SiteBlock, donors: Int32, model: PanelModel) -> None:
        self._window = window
        self._donors = donors
        self._shares = np.full(len(donors), 1 / len(donors))
        self._ahead = model.csd.tables(window, len(donors), model.rates)
        self._behind = self._ahead.reversed()
        self._times = model.chain.times
        self._sites = len(window.gaps)

    def back(self, task: tuple[int, Float64 | None]) -> Float64:
        """Carry the backward values from the end of this window to the end of the one before."""
        (values,) = self._along(self._behind, *task, [(0, self._sites)])
        return self._behind.across(values, self._shares, 0)

    def decode(self, task: tuple[int, Float64 | None, Float64 | None], sites: list[int]) -> tuple[Float64, Float32]:
        query, entering, following = task
        stretches = list(pairwise([0, *(site + 1 for site in sites), self._sites]))
        backward = stretches[:0:-1]
        afters = [
            self._behind.across(values, self._shares, first) if first < self._sites else values.copy()
            for values, (first, _) in zip(self._along(self._behind, query, following, backward), backward, strict=True)
        ]
        rows = np.empty((len(sites), 3 + 2 * CLOSEST), np.float32)
        forwards = self._along(self._ahead, query, entering, stretches)
        for row in rows:
            joint = next(forwards) * afters.pop() * self._ahead.prior
            joint /= joint.sum()
            row[:3] = coalescence.describe(
                joint.sum(axis=0)[None].astype(np.float32), self._times.log_means, self._times.log_edges
            )
            shares = np.append(joint.sum(axis=1).round(6), np.full(CLOSEST, -1))
            closest = np.flatnonzero(shares >= np.partition(shares, -CLOSEST)[-CLOSEST])
            closest = closest[np.argsort(-shares[closest], kind="stable")[:CLOSEST]]
            row[3:] = [*np.append(self._donors, np.full(CLOSEST, -1))[closest], *shares[closest]]
        rows[:, :3] += np.log(2 / len(self._donors))
        return next(forwards), rows

    def _along(
        self, tables: ForwardTables, query: int, given: Float64 | None, stretches: list[tuple[int, int]]
    ) -> Iterator[Float64]:
        """Yield the values after each stretch of sites. The same array is used every time."""
        kernel = forward.Forward(self._window.donors, tables)
        values = tables.start(len(self._donors))
        if given is not None:
            values[:] = given
        for first, end in stretches:
            if first < end:
                kernel.advance(values, self._donors, self._shares, self._window.queries[query], first, end)
            yield values
