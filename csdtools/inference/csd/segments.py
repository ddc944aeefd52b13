"""NC-A (thesis, section 3.6): the recursion without coalescence, until a lineage mutates and is handed to another CSD.

Lineages are then the query's segments. The thesis asks the other CSD about every mutant of every segment. Here one
forward pass from each start carries the sum over its mutants, which takes loci² steps in all and not loci⁴.
"""

import numpy as np

from csdtools.data.arrays import Float64, Int8
from csdtools.data.haplotypes import MISSING
from csdtools.model.configuration import Configuration
from csdtools.model.family import ChainModel
from csdtools.model.mutation import Mutation


def by_segments(
    model: ChainModel, mutation: Mutation, query: Int8, donors: Configuration, places: Float64, theta: float
) -> float:
    """The log probability of the query. `places` are the distances of the loci from the start, in ρ."""
    seen = query != MISSING
    query = query[seen]
    places = places[seen]
    size = donors.counts.sum()
    alleles = donors.allele_probabilities(mutation.stationary)[:, seen]
    count = len(query)
    if not count:
        return 0.0
    shares = donors.counts / size
    emissions = model.emissions(mutation, theta / size)
    rates = np.diff(places, prepend=places[0])
    stay, jump = model.transitions(rates / size)
    # Each locus is divided by the other CSD's probability of it, given those before, so that nothing underflows.
    values = np.zeros((count, 2, len(shares), len(model.prior)))  # [start; as it is, or summed over mutants; ...]
    matching = np.ones((count, len(shares)))
    segments = np.zeros((count, count))
    log_scale = 0.0
    for end, allele in enumerate(query.tolist()):
        begun = values[: end + 1]
        inflow = begun.sum(axis=2) @ jump[end]
        begun *= stay[end]
        begun += shares[:, None] * inflow[:, :, None]
        begun[end, 0] = np.outer(shares, model.prior)
        as_it_is = alleles[:, end] @ emissions[:, :, allele].T
        mutants = alleles[:, end] @ (emissions @ mutation.matrix[:, allele]).T
        scale = np.sum(begun[0, 0] * as_it_is)
        begun[:, 1] = begun[:, 1] * (as_it_is / scale) + begun[:, 0] * (mutants / scale)
        begun[:, 0] *= as_it_is / scale
        matching[: end + 1] *= alleles[:, end, allele] / scale
        log_scale += np.log(scale)
        segments[: end + 1, end] = matching[: end + 1] @ donors.counts + theta * begun[:, 1].sum(axis=(1, 2))
        for start in range(end, -1, -1):
            split = segments[start, start:end] @ (rates[start + 1 : end + 1] * segments[start + 1 : end + 1, end])
            events = size + theta * (end + 1 - start) + places[end] - places[start]
            segments[start, end] = (segments[start, end] + split) / events
    return float(log_scale + np.log(segments[0, -1]))
