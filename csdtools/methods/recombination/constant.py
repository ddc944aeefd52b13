"""One rate for a region, by the likelihoods of the thesis (section 4.3.3), with their bias removed by simulation."""

from collections.abc import Sequence

import numpy as np

from csdtools.base.choices import DEFAULT_ORDERINGS, CsdName, Method
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Float64, Int8, Int64
from csdtools.inference.csd import composite
from csdtools.inference.csd.family import make_csd
from csdtools.inference.csd.fitting import watterson_sum
from csdtools.inference.csd.terms import CsdJob, Partitioner, ScaledRates
from csdtools.inference.peaks import peak_of
from csdtools.inference.size_history import HISTORY_ERROR
from csdtools.inference.spectrum import FoldedSpectra
from csdtools.methods.recombination.mapping import FittedMaps, RateMap
from csdtools.methods.recombination.population import Population
from csdtools.methods.recombination.segments import Segment
from csdtools.methods.recombination.simulations import Calibrated, SimulatedSample, Simulations
from csdtools.model.loci import LocusLayout
from csdtools.model.mutation import Mutation

_SIMULATIONS = 12
_SEARCH_SIMULATIONS = 2
_INTERVALS = 8
_PAC_STEPS = 2_000_000  # When sites times terms would exceed this, fewer orderings are taken.
_STEP = 0.4  # The search for a peak takes this step in the log of ρ.
_OFFSET = 0.6  # After the search, simulations are this far to either side, and give a line to read the rate from.
_PRIOR_SLOPE = 0.65
_PRIOR_SLOPE_SD = 0.3
_STUDENT = 2.31  # This is t for 95%, with the eight degrees of freedom that the line leaves.
_MOST_SIMULATED = 1000  # A region whose θ times bases is more than this is simulated in part.
_RHO_PER_THETA = np.array([1e-4, 1e3])  # The search stays within these bounds.


def estimate_constant_rate(
    region: Segment,
    positions: Int64,
    alleles: Int8,
    rivals: Sequence[Population],
    spectra: FoldedSpectra,
    runtime: Runtime,
    *,
    method: Method,
    calibrated: bool = True,
    place: str = "a region",
) -> FittedMaps:
    """Return a map of one row, whose 95% interval comes from simulating at the calibrated rate.

    The `region` gives the extent, the observed bases and an array's positions. `alleles` has the singletons too.
    """
    advance = runtime.stage(f"estimating ρ in {place}", _SIMULATIONS)
    random = np.random.default_rng(runtime.seed)
    is_sequence = rivals[0].ascertainment is None
    diversity = rivals[0].history.theta
    lowest, highest = np.log(diversity * _RHO_PER_THETA).tolist()
    theta = watterson_sum(alleles) / (len(region.observed) if is_sequence else len(positions))
    count = int(np.clip(_PAC_STEPS // alleles.size, 2, DEFAULT_ORDERINGS))
    orderings = composite.draw_orderings(np.arange(alleles.shape[1], dtype=np.int32), count, runtime.seed)
    roles = composite.HaplotypeRoles.of(alleles.shape[1], 0)
    csd = make_csd(CsdName.SMC, Mutation(), _INTERVALS)

    def likeliest_log_rate(region: Segment, positions: Int64, alleles: Int8, guess: float) -> float:
        if len(positions) < 2:
            return guess
        layout = LocusLayout(is_sequence, unobserved=~region.observed)
        partitioner = Partitioner(layout, _INTERVALS, () if method is Method.PCL else None)
        windows = list(partitioner.blocks(positions, alleles, alleles))

        def log_likelihoods(logs: Float64) -> Float64:
            job = CsdJob(windows, [ScaledRates(theta, rho) for rho in np.exp(logs).tolist()], runtime.workers)
            return composite.log_likelihood(method, csd, job, roles, orderings)

        return peak_of(log_likelihoods, guess, _STEP, lowest, highest)

    likeliest = likeliest_log_rate(region, positions, alleles, np.log(diversity))
    share = min(_MOST_SIMULATED / (diversity * len(region.observed)), 1)
    (last,) = region.observed.at(np.array([share * len(region.observed) - 1], int)).tolist()
    part = region.between(region.start, last + 1)

    simulations = Simulations([part], [np.array([part.start, part.end])], rivals, spectra, random)
    log_rate = likeliest

    def estimate_from(sample: SimulatedSample) -> float:
        advance(1)
        return likeliest_log_rate(part, *sample.sites[0], likeliest + _PRIOR_SLOPE * (np.log(sample.rho) - log_rate))

    simulations.warm_up(np.exp([log_rate]))
    for _ in range(_SEARCH_SIMULATIONS):
        sample = simulations.draw(np.exp([log_rate]))
        log_rate = np.clip(log_rate + (likeliest - estimate_from(sample)) / _PRIOR_SLOPE, lowest, highest)
        simulations.refit(sample, np.exp(log_rate))
    offsets = np.resize([-_OFFSET, _OFFSET], _SIMULATIONS - _SEARCH_SIMULATIONS)
    samples = (simulations.draw(np.exp([log_rate + offset]), is_checked=True) for offset in offsets)
    estimates = np.array([estimate_from(sample) for sample in samples])
    slope, middle = np.polyfit(offsets, estimates, 1)
    noise = np.std(estimates - middle - slope * offsets, ddof=2)
    trust = _PRIOR_SLOPE_SD**2 / (_PRIOR_SLOPE_SD**2 + noise**2 / (offsets @ offsets))
    slope = max(_PRIOR_SLOPE + trust * (slope - _PRIOR_SLOPE), 0.15)
    unbiased = float(np.clip(log_rate + (likeliest - middle) / slope, lowest, highest))
    centre = unbiased if calibrated else likeliest
    error = _STUDENT * noise * np.sqrt(share + 1 / len(estimates))
    if calibrated:
        error = np.hypot(error / slope, 2 * HISTORY_ERROR)
    if not lowest + _STEP < likeliest < highest - _STEP:
        error = np.inf  # The search ran to its end.
    rho, lower, upper = np.exp(np.clip([[centre], [centre - error], [centre + error]], lowest, highest))
    rates = RateMap(np.array([region.start, region.end]), rho, lower, upper, [])
    check = simulations.check(float(np.exp(unbiased)))
    return Calibrated([rates], simulations.population, check, float(np.exp(unbiased - likeliest)))
