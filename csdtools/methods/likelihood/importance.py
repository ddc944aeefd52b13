"""The true likelihood by importance sampling, with an HMM of four intervals as the proposal (thesis, section 4.2)."""

from dataclasses import dataclass

import numpy as np

from csdtools._core.exact import importance
from csdtools.base.choices import CsdName
from csdtools.base.errors import TooLargeError
from csdtools.base.threads import per_thread
from csdtools.data.arrays import Float32, Float64, Int8
from csdtools.inference.csd.chains import ChainCsd
from csdtools.inference.csd.composite import HaplotypeRoles
from csdtools.inference.csd.family import make_csd
from csdtools.inference.csd.recursions import RecursionCsd
from csdtools.inference.csd.terms import CsdJob, ScaledRates
from csdtools.inference.importance_sampling import Estimates, ImportanceSampler, Stopping, estimate, stacked
from csdtools.model.mutation import Mutation

_MOST_HAPLOTYPES = 500
_MOST_TOTAL_RATE = 1000  # θ and ρ may each add up to this over the loci.
_TIMES = 4
_DEFAULT_WORK = 5e9  # Work is steps times lineages times loci, and this much takes about a minute.
_WORK_IN_BATCH = 1e6
_TOO_LARGE = "the input is too large for importance sampling: it has {}; use PAC, or a smaller region"


@dataclass(frozen=True)
class Procedure:
    """How histories are proposed. The thesis's plain procedure is neither `decomposing` nor `reusing`."""

    csd: CsdName = CsdName.SMC
    decomposing: bool = True  # Split off the mutations that do not depend on the parent (thesis, section 4.2.4).
    reusing: bool = True  # Reuse forward and backward values for all events (thesis, section 4.2.5).


def likelihoods(
    procedure: Procedure, mutation: Mutation, work: CsdJob, cast: HaplotypeRoles, stopping: Stopping, seed: list[int]
) -> Estimates:
    """Estimate the probability of the queries in their order, given any panel, at each of the rates."""
    explicit = RecursionCsd(CsdName.TRUE, mutation).explicit(work)
    panel = explicit.donors[cast.panel, :-1]
    whole = np.vstack([panel, explicit.queries[cast.queries, :-1]])

    def probability(haplotypes: Int8, rates: ScaledRates, stream: int) -> Estimates:
        proposal = sampler(procedure, mutation, haplotypes, explicit.places, rates)
        return estimate(proposal, stopping, work.workers, [*seed, stream])

    rows = []
    for rates in work.grid:
        joint = probability(whole, rates, 0)
        rows.append(joint.times(probability(panel, rates, 1), power=-1) if len(panel) else joint)
        work.advance(1)
    return stacked(rows)


def sampler(
    procedure: Procedure, mutation: Mutation, haplotypes: Int8, places: Float64, rates: ScaledRates
) -> ImportanceSampler:
    """`haplotypes` are [haplotype, locus], and `places` are in multiples of ρ."""
    count, loci = haplotypes.shape
    places = rates.rho * (places - places[0])
    if count > _MOST_HAPLOTYPES:
        raise TooLargeError(_TOO_LARGE.format(f"over {_MOST_HAPLOTYPES} haplotypes"))
    if max(places[-1], rates.theta * loci) > _MOST_TOTAL_RATE:
        raise TooLargeError(_TOO_LARGE.format(f"θ or ρ of over {_MOST_TOTAL_RATE:,} in all"))
    # The number of lineages is below that of a Poisson count of mean ρ, and never comes near this.
    capacity = -(-int(min(haplotypes.size + 2, count + 2 * places[-1] + 64)) // 16) * 16
    backward = mutation.decomposed(rates.theta) if procedure.decomposing else mutation.undecomposed(rates.theta)
    tables = _tables(procedure.csd, mutation, rates.theta, capacity)
    haplotypes = np.ascontiguousarray(haplotypes)
    kernel = per_thread(lambda: importance.ArgSampler(haplotypes, places, backward, tables, procedure.reusing))
    lineages = count + min(places[-1], haplotypes.size) ** 0.5
    work = lineages * (lineages + rates.theta * loci + min(places[-1], 10 * haplotypes.size)) * (loci + 10)
    batch = int(np.clip(_WORK_IN_BATCH // work, 1, 2048))
    most = int(max(_DEFAULT_WORK // work, 100))
    return ImportanceSampler(lambda draws, seed: kernel().sample(draws, seed), batch, most)


def _tables(
    name: CsdName, mutation: Mutation, theta: float, capacity: int
) -> tuple[Float64, Float32, Float32, Float32]:
    """Make the novelty, prior, moves and emissions that lineages.pxd describes."""
    csd = make_csd(name, mutation, _TIMES)
    assert isinstance(csd, ChainCsd)
    stationary = mutation.stationary
    copies = _TIMES // csd.intervals  # A CSD with one interval is repeated to fill the four.
    rates, numbers = np.unique((importance.rates_by_number() * csd.recombines).clip(2**-24, 2**16), return_inverse=True)
    stay, jump = csd.model.transitions(rates)
    moves = np.tile(np.concatenate([stay[:, None], np.tile(jump.swapaxes(1, 2) / copies, (copies, 1))], axis=1), copies)
    emissions = np.array([csd.model.emissions(mutation, theta / max(donors, 1)) for donors in range(capacity)])
    same = emissions.diagonal(axis1=2, axis2=3)
    other = stationary @ np.where(np.eye(mutation.alleles), 0, emissions) / (1 - stationary)
    both = np.tile(np.stack([same, other], axis=1).transpose(0, 3, 1, 2), copies)
    mutating = stationary @ -mutation.generator.diagonal()
    novelty = np.append(stationary, 1) * theta * mutating / (1 - stationary @ stationary)
    prior = np.tile(csd.model.prior / copies, copies)
    return novelty, prior.astype(np.float32), moves[numbers].astype(np.float32), both.astype(np.float32)
