"""Compare a fitted island model with the real sample."""

from itertools import combinations

import numpy as np

from csdtools.data.arrays import Float64, Int8
from csdtools.inference.fit_check import FitCheck
from csdtools.inference.structured.checking import JointMisfit, compare_samples, require_fit
from csdtools.inference.structured.divergence import MOST_JOINT_DEMES
from csdtools.inference.structured.joint_counts import JointCells, JointCounts, JointTally
from csdtools.inference.structured.sites import SpacedSites, StructuredStudy

_SPECTRUM_SIZE = 10


def check_islands(
    study: StructuredStudy,
    real: SpacedSites,
    simulated: list[SpacedSites],
    labels: Int8,
    rho: float,
    random: np.random.Generator,
) -> FitCheck:
    """Stop if the stretches that were `simulated` from the model share their alleles otherwise than the demes do."""
    names = study.membership.names
    cells = JointCells.suited_to(real.alleles, labels, _SPECTRUM_SIZE)
    seen, expected = (_counted(sites, cells, labels) for sites in (real, SpacedSites.join(simulated)))
    scales = np.bincount(cells.pair, seen.total) / np.bincount(cells.pair, expected.total).clip(1)
    noise: Float64 = np.vstack([seen.residuals, expected.residuals * scales[cells.pair]])
    misfit = JointMisfit(seen, expected.total + 1e-3, np.ones(len(cells.pair), bool), noise, random)
    advice = "the island model has constant sizes, symmetric rates and no split, so " + (
        "leave out --method, --sizes, --one-rate and --uncalibrated to fit those"
        if len(names) <= MOST_JOINT_DEMES
        else f"choose the samples of up to {MOST_JOINT_DEMES} demes with --samples-file, for which those are fitted"
    )
    check, _ = compare_samples(real, simulated, labels, rho, random)
    return require_fit(study.linked.name, check, misfit.comparison(list(combinations(names, 2)), advice))


def _counted(sites: SpacedSites, cells: JointCells, labels: Int8) -> JointCounts:
    tally = JointTally(cells, labels, int(sites.loci.sum()))
    tally.add(sites.alleles, sites.loci)
    return tally.counts()
