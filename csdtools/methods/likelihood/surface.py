"""Likelihoods of a study over a grid of θ and ρ. Regions that are not linked to each other are multiplied together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import IO, NamedTuple

import numpy as np

from csdtools.base.choices import CsdName, Method
from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Bool, Float64, Int8, Int32
from csdtools.inference.csd import composite
from csdtools.inference.csd.composite import HaplotypeRoles
from csdtools.inference.csd.family import make_csd
from csdtools.inference.csd.fitting import likeliest_rho
from csdtools.inference.csd.terms import CsdJob, DemeLabels, Partitioner, ScaledRates, SiteBlockSpool
from csdtools.inference.importance_sampling import Estimates, Stopping
from csdtools.inference.sample_check import check_sample
from csdtools.inference.watterson import ThetaCounter, population_of
from csdtools.methods.likelihood import importance, scaffolds
from csdtools.methods.likelihood.scaffolds import ScaffoldJoiner
from csdtools.model.loci import LocusLayout
from csdtools.model.mutation import Mutation
from csdtools.qc.linked import Coverage, LinkedRegion, LinkedStudy
from csdtools.qc.loci import LocusBlock
from csdtools.qc.study import Study

_PILOT_BLOCKS = 4  # ρ is fitted in this many blocks of sites.


@dataclass(frozen=True)
class LikelihoodSettings:
    """θ and ρ are fitted if their lists are empty."""

    method: Method
    csd: CsdName
    intervals: int
    thetas: Sequence[float]
    rhos: Sequence[float]
    orderings: int
    has_demes: bool = False

    @property
    def model(self) -> CsdName:
        return CsdName.TRUE if self.method in (Method.EXACT, Method.IMPORTANCE) else self.csd


class Conditionals(NamedTuple):
    """There is a row for each haplotype that exists. An unphased sample has one row, under its first haplotype."""

    log_likelihoods: Float64  # [row, rates]
    haplotypes: Int32
    is_unphased: Bool


class _PreparedRegion(NamedTuple):
    blocks: SiteBlockSpool
    roles: HaplotypeRoles


class LikelihoodSurface:
    """The study is partitioned once, and any missing rates are fitted. Results follow the order of the `grid`."""

    def __init__(
        self, study: Study, coverage: Coverage, settings: LikelihoodSettings, runtime: Runtime, sums_phasings: bool
    ) -> None:
        """Unless the method `sums_phasings`, the study must have been phased."""
        self._settings = settings
        self._runtime = runtime
        self._study = LinkedStudy(study, coverage, runtime.summary)
        self._csd = make_csd(settings.model, Mutation(), settings.intervals)
        self._unphased: Bool = self._study.unphased & sums_phasings
        self._panel_size = 2 * len(study.panel.panel.samples) if study.panel else 0
        self._limits = () if settings.method is Method.PCL or not settings.model.is_linear else None
        haplotypes = self._panel_size + 2 * len(self._study.samples)
        self._most_sites = Partitioner(LocusLayout(True), self._csd.intervals).most_sites(haplotypes)
        # Whoever compares several θ should learn of a filter or miscalls too.
        self._counter = None if len(settings.thetas) == 1 else ThetaCounter(self._study, self._most_sites, runtime.seed)
        self._regions = self._prepare()
        self._haplotypes: Int32 = np.unique(np.concatenate([region.roles.queries for region in self._regions]))
        loci = sum(region.blocks.loci for region in self._regions)
        runtime.summary.counts.update(
            samples=len(self._study.samples),
            samples_with_no_call=len(self._study.samples) - len(np.unique(self._haplotypes // 2)),
            samples_summed_over_all_phasings=int(self._unphased.sum()),
            sites=sum(region.blocks.sites for region in self._regions),
            loci=loci,
        )
        donors_name = study.panel.panel.name if study.panel else study.target.name
        if not settings.has_demes and (len(settings.thetas) != 1 or len(settings.rhos) != 1):
            self._check(donors_name)
        self.grid = self._settle_rates(loci, donors_name)

    def log_likelihoods(self, structure: DemeLabels | None = None) -> Float64:
        """Give a value for each pair of rates. The conditional method gives [haplotype, rates]."""
        method = self._settings.method
        orderings = composite.draw_orderings(self._haplotypes, self._settings.orderings, self._runtime.seed)
        work = len(self.grid) * sum(
            composite.term_count(method, roles, len(orderings), bool(structure)) * blocks.sites
            for blocks, roles in self._regions
        )
        advance = self._runtime.stage(f"computing {method}", None if method is Method.EXACT else work)
        total: Float64 = np.zeros(1)
        for blocks, roles in self._regions:
            job = CsdJob(blocks, self.grid, self._runtime.workers, advance, structure)
            total = total + composite.log_likelihood(method, self._csd, job, roles, orderings)
        return total

    def conditionals(self, structure: DemeLabels | None = None) -> Conditionals:
        by_sample = self.log_likelihoods(structure).reshape(-1, 2, len(self.grid))
        by_sample[self._unphased, 0] += by_sample[self._unphased, 1]
        haplotypes = self._haplotypes[~self._unphased[self._haplotypes // 2] | (self._haplotypes % 2 == 0)]
        return Conditionals(by_sample[haplotypes // 2, haplotypes % 2], haplotypes, self._unphased[haplotypes // 2])

    def by_importance_sampling(self, stopping: Stopping) -> Estimates:
        runtime = self._runtime
        advance = runtime.stage("sampling histories", len(self.grid) * len(self._regions))
        procedure = importance.Procedure(self._settings.csd)
        estimates = []
        for number, (blocks, roles) in enumerate(self._regions):
            job = CsdJob(blocks, self.grid, runtime.workers, advance)
            seed = [runtime.seed, number]
            estimates.append(importance.likelihoods(procedure, self._csd.mutation, job, roles, stopping, seed))
        return reduce(Estimates.times, estimates)

    def _prepare(self) -> list[_PreparedRegion]:
        """Partition each region, and keep those that have enough haplotypes for the method."""
        takes_one = self._panel_size or self._settings.method in (Method.PAC, Method.EXACT, Method.IMPORTANCE)
        regions = []
        for region in self._partition_all():
            lacks_panel = self._panel_size and not len(region.roles.panel)
            if lacks_panel or len(region.roles.queries) < (1 if takes_one else 2):
                self._runtime.summary.counts["sites_with_too_few_haplotypes"] += region.blocks.sites
            else:
                regions.append(region)
        if not regions and self._panel_size:
            raise InputError(f"{self._study.name} has no called site that the reference has; check both")
        if not regions:
            raise InputError(f"{self._study.name} has one haplotype; use --method conditional with a --reference")
        return regions

    def _partition_all(self) -> list[_PreparedRegion]:
        settings = self._settings
        runs = self._study.runs
        lengths = [run.span.last - run.span.first + 1 for run in runs]
        advance = self._runtime.stage("building partitions", sum(lengths))
        file = self._runtime.scratch()
        is_short = [len(run.variants) + len(run.partial) <= scaffolds.MOST_VARIANTS for run in runs]
        recombines = settings.model is not CsdName.SD and min(settings.rhos, default=1) >= scaffolds.LEAST_RHO
        joins = settings.model.is_linear and recombines and sum(is_short) > scaffolds.MOST_APART
        regions = []
        joiners: dict[bytes, ScaffoldJoiner] = {}
        for run, length, can_join in zip(runs, lengths, is_short, strict=True):
            if not (joins and can_join):
                regions.append(self._partition(run, file))
            elif pieces := list(self._pieces(run)):
                in_panel = np.any([piece.panel.max(axis=0) >= 0 for piece in pieces], axis=0)
                key = in_panel.tobytes() + pieces[-1].exists.tobytes()
                if key not in joiners:
                    blocks = SiteBlockSpool(file)
                    regions.append(_PreparedRegion(blocks, self._roles(in_panel, pieces[-1].exists)))
                    joiners[key] = ScaffoldJoiner(blocks, self._most_sites, self._csd.intervals, self._limits)
                layout = self._study.layout(run)
                previous = None
                for piece in pieces:
                    gaps = layout.gaps(piece.positions, previous)
                    joiners[key].add(gaps, self._donors(piece), piece.target, previous is None)
                    previous = int(piece.positions[-1])
            advance(length)
        for joiner in joiners.values():
            joiner.flush()
        return regions

    def _partition(self, run: LinkedRegion, file: IO[bytes]) -> _PreparedRegion:
        partitioner = Partitioner(self._study.layout(run), self._csd.intervals, self._limits)
        blocks = SiteBlockSpool(file)
        in_panel = np.zeros(self._panel_size, bool)
        in_target = np.zeros(2 * len(self._study.samples), bool)
        for piece in self._pieces(run):
            blocks.add(partitioner.block(piece.positions, self._donors(piece), piece.target))
            in_panel |= piece.panel.max(axis=0) >= 0
            in_target = piece.exists
        return _PreparedRegion(blocks, self._roles(in_panel, in_target))

    def _pieces(self, run: LinkedRegion) -> Iterator[LocusBlock]:
        for piece in self._study.pieces(run, self._most_sites, self._unphased):
            if self._counter:
                self._counter.add(run, piece)
            yield piece

    def _donors(self, piece: LocusBlock) -> Int8:
        if self._panel_size and self._settings.method is Method.PAC:
            return np.hstack([piece.panel, piece.target])
        return population_of(piece)

    def _roles(self, in_panel: Bool, in_target: Bool) -> HaplotypeRoles:
        paired = np.zeros_like(in_target)
        paired[::2] = self._unphased & in_target[::2] & in_target[1::2]
        queries, panel = (np.flatnonzero(present).astype(np.int32) for present in (in_target, in_panel))
        return HaplotypeRoles(queries, panel, self._panel_size, paired)

    def _check(self, donors_name: str) -> None:
        """Fit no rates to sequences that no population could have. For given rates, only say so."""
        check = check_sample(self._study, self._runtime.seed)
        if not check or not check.disagreements:
            return
        words = f"one population does not describe {donors_name}: {'; and '.join(check.disagreements)}"
        if not self._settings.thetas or not (self._settings.rhos or self._settings.model is CsdName.SD):
            raise InputError(f"{words}. For likelihoods of the calls as they stand, give --theta and --rho")
        self._runtime.summary.facts["check of fit"] = words

    def _settle_rates(self, loci: int, donors_name: str) -> list[ScaledRates]:
        thetas = self._settings.thetas
        rhos = self._settings.rhos
        fitted: dict[str, str | float] = {}
        if self._counter:
            theta, in_file, rare = self._counter.estimate(loci)
            if not thetas:
                if not theta:
                    raise InputError(f"{donors_name} has no variation to fit θ to; give --theta")
                thetas = [float(f"{theta:.2g}")]
                fitted["theta"] = thetas[0]
            elif rare.faults.described():
                self._runtime.summary.facts["theta"] = (
                    f"the table's likeliest θ is not the population's, since {donors_name} is filtered or miscalled; "
                    f"allowing for that moves Watterson's θ from {in_file:.2g} to {theta:.2g}"
                )
            fitted |= rare.faults.described()
        if self._settings.model is CsdName.SD:
            self._runtime.summary.facts["csd"] = "sd, which has no recombination whatever ρ is"
            rhos = rhos or [0.0]
        if not rhos:
            rhos = [float(f"{self._fit_rho(float(np.median(thetas))):.2g}")]
            fitted["rho"] = rhos[0]
        if fitted:
            self._runtime.summary.fits.append(fitted)
        return [ScaledRates(*rates) for rates in product(thetas, rhos)]

    def _fit_rho(self, theta: float) -> float:
        candidates = [
            (blocks, number, roles)
            for blocks, roles in self._regions
            if len(roles.panel) or len(roles.queries) > 1
            for number in range(len(blocks))
        ]
        if not candidates:
            return 0.0  # A lone haplotype's probability does not depend on ρ.
        self._runtime.stage("fitting ρ")
        places = np.unique((np.arange(_PILOT_BLOCKS) + 0.5) * len(candidates) // _PILOT_BLOCKS).astype(int)
        pilots = [(blocks[number], roles) for blocks, number, roles in (candidates[place] for place in places)]
        csd = self._csd if self._settings.model.is_linear else make_csd(CsdName.SMC, self._csd.mutation)
        rho, is_determined = likeliest_rho(csd, pilots, theta, self._runtime.workers)
        if not is_determined:
            self._runtime.summary.facts["rho"] = "these data do not determine it; give --rho, and check --data"
        return rho
