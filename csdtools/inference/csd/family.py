"""Make any of the CSDs from its name."""

from csdtools.base.choices import DEFAULT_INTERVALS, CsdName
from csdtools.inference.csd.chains import ChainCsd
from csdtools.inference.csd.recursions import RecursionCsd, SegmentCsd
from csdtools.inference.csd.terms import Csd
from csdtools.model.family import FearnheadDonnelly, LiStephens, SequentiallyMarkov
from csdtools.model.mutation import Mutation
from csdtools.model.times import TimeGrid


def make_csd(name: CsdName, mutation: Mutation, intervals: int | TimeGrid = DEFAULT_INTERVALS) -> Csd:
    """Only the SMC, and NC-A which hands over to it, can take a grid."""
    if name in (CsdName.SMC, CsdName.NC_A):
        model = SequentiallyMarkov(intervals if isinstance(intervals, TimeGrid) else TimeGrid.by_quadrature(intervals))
        return ChainCsd(model, mutation) if name is CsdName.SMC else SegmentCsd(model, mutation)
    if isinstance(intervals, TimeGrid):
        raise ValueError(f"the CSD {name} has no intervals of time, so it takes no grid")
    if name in (CsdName.FD, CsdName.SD):
        return ChainCsd(FearnheadDonnelly.with_nodes(intervals), mutation, recombines=name is CsdName.FD)
    return ChainCsd(LiStephens(), mutation) if name is CsdName.LS else RecursionCsd(name, mutation)
