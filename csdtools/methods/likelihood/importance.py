"""The true likelihood by importance sampling, with an HMM of four intervals as the proposal (thesis, 4.2)."""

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

MOST_HAPLOTYPES, MOST_RHO, MOST_THETA = 500, 1000, 1000  # the rates are summed over the loci
_TIMES = 4
_WORK, _WORK_IN_BATCH = 5e9, 1e6  # in steps times lineages times loci: by default about a minute


@dataclass(frozen=True)
class Procedure:
    """The thesis's plain one does neither of these things."""

    csd: CsdName = CsdName.SMC
    decomposing: bool = True  # mutation, into a part that does not depend on the parent and the rest (4.2.4)
    reusing: bool = True  # forward and backward values (4.2.5)


def likelihoods(
    procedure: Procedure, mutation: Mutation, work: CsdJob, cast: HaplotypeRoles, stopping: Stopping, seed: list[int]
) -> Estimates:
    """Of the queries in their order, given the panel if there is one, at each of the rates."""
    dense = RecursionCsd(CsdName.TRUE, mutation).dense(work)
    panel, found = dense.donors[cast.panel, :-1], []
    whole = np.vstack([panel, dense.queries[cast.queries, :-1]])
    for rates in work.grid:
        own = [
            estimate(sampler(procedure, mutation, sample, dense.places, rates), stopping, work.workers, [*seed, side])
            for side, sample in enumerate([whole, panel][: 1 + bool(len(panel))])
        ]
        found.append(own[0].times(own[1], -1) if len(panel) else own[0])
        work.advance(1)
    return stacked(found)


def too_large(cause: str) -> TooLargeError:
    return TooLargeError(
        f"the input is too large for importance sampling: it has {cause}; use PAC, or a smaller region"
    )


def sampler(
    procedure: Procedure, mutation: Mutation, haplotypes: Int8, places: Float64, rates: ScaledRates
) -> ImportanceSampler:
    """`haplotypes` are [haplotype, locus], and `places` are in multiples of ρ."""
    (count, loci), places = haplotypes.shape, rates.rho * (places - places[0])
    if count > MOST_HAPLOTYPES:
        raise too_large(f"over {MOST_HAPLOTYPES} haplotypes")
    if places[-1] > MOST_RHO or rates.theta * loci > MOST_THETA:
        raise too_large(f"θ or ρ of over {MOST_RHO:,} in all")
    # The number of lineages is below that of a Poisson count of mean ρ, and never comes near this.
    capacity = -(-int(min(haplotypes.size + 2, count + 2 * places[-1] + 64)) // 16) * 16
    backward = mutation.decomposed(rates.theta) if procedure.decomposing else mutation.undecomposed(rates.theta)
    given = np.ascontiguousarray(haplotypes), places, backward, _tables(procedure.csd, mutation, rates.theta, capacity)
    own = per_thread(lambda: importance.Sampler(*given, procedure.reusing))
    lineages = count + min(places[-1], haplotypes.size) ** 0.5
    work = lineages * (lineages + rates.theta * loci + min(places[-1], 10 * haplotypes.size)) * (loci + 10)
    batch, most = int(np.clip(_WORK_IN_BATCH // work, 1, 2048)), int(max(_WORK // work, 100))
    return ImportanceSampler(lambda count, seed: own().sample(count, seed), batch, most)


def _tables(
    name: CsdName, mutation: Mutation, theta: float, capacity: int
) -> tuple[Float64, Float32, Float32, Float32]:
    csd = make_csd(name, mutation, _TIMES)
    assert isinstance(csd, ChainCsd)
    model, stationary, copies = csd.model, mutation.stationary, _TIMES // csd.intervals
    rates, numbers = np.unique((importance.rates_by_number() * csd.recombines).clip(2**-24, 2**16), return_inverse=True)
    stay, jump = model.transitions(rates)
    moves = np.tile(np.concatenate([stay[:, None], np.tile(jump.swapaxes(1, 2) / copies, (copies, 1))], axis=1), copies)
    emissions = np.array([model.emissions(mutation, theta / max(donors, 1)) for donors in range(capacity)])
    same = emissions.diagonal(axis1=2, axis2=3)
    other = stationary @ np.where(np.eye(mutation.alleles), 0, emissions) / (1 - stationary)
    both = np.tile(np.stack([same, other], axis=1).transpose(0, 3, 1, 2), copies)
    novelty = (
        np.append(stationary, 1) * theta * (stationary @ -mutation.generator.diagonal()) / (1 - stationary @ stationary)
    )
    return (
        novelty,
        np.tile(model.prior / copies, copies).astype(np.float32),
        moves[numbers].astype(np.float32),
        both.astype(np.float32),
    )
