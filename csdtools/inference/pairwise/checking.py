"""Check that the fitted model reproduces the differences of the pairs that it was fitted to."""

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.arrays import Int32, unpack_words
from csdtools.data.comparison import Comparison
from csdtools.inference.pairwise.hmm_tables import PairModel
from csdtools.inference.pairwise.sites import PairSites

_GAPS = 2.0 ** np.arange(-7, 5)  # These are multiples of the mean gap between a pair's differences.
_QUANTILES = np.linspace(0.05, 0.95, 10)
# A disagreement counts if it is beyond chance, and so large that it would change the times.
_HETEROZYGOSITY_TOLERANCE = 0.3
_SPACING_TOLERANCE = 0.2
_CHANCE = 10  # Linked differences err by up to this over the root of their number.
_FEW_DIFFERENCES = 0.05  # Pairs with under this share of θ are nearly identical, and what differs is mostly miscalls.


def require_fit(sites: PairSites, pairs: Int32, model: PairModel, name: str) -> list[Comparison]:
    """Stop if the model does not describe the file of this `name`."""
    comparisons = _compare(sites, pairs, model)
    if faults := [comparison.disagreement for comparison in comparisons if comparison.disagreement]:
        raise InputError(f"the fitted model does not describe {name}: {'; and '.join(faults)}")
    return comparisons


def _compare(sites: PairSites, pairs: Int32, model: PairModel) -> list[Comparison]:
    """Compare the pairs' heterozygosity, and the spacing of their differences, with what the model expects."""
    region = sites.region
    ranks = region.observed.count_before(region.positions)
    gaps = []
    counts = []
    for pair in pairs:
        differing, unknown = sites.compare(pair)
        differs, is_unknown = unpack_words(np.array([differing, unknown]), len(ranks))
        called = 1 - sites.frequencies @ is_unknown / max(sites.frequencies.sum(), 1e-9)
        gaps.append(np.diff(ranks[differs]) * called)
        counts.append((differs.sum(), len(region.observed) * called))
    differences, bases = np.transpose(counts)
    rates = model.theta * model.differences
    expected = float(rates @ model.prior.probabilities)
    seen = differences.sum() / max(bases.sum(), 1)
    by_chance = _CHANCE / np.sqrt(model.theta * bases.sum() + 1)
    allowed = _HETEROZYGOSITY_TOLERANCE * seen + (_FEW_DIFFERENCES + by_chance) * model.theta
    heterozygosity = Comparison(
        "heterozygosity",
        ("quantile of the pairs", "differences per base"),
        _QUANTILES,
        np.quantile(differences / bases.clip(1), _QUANTILES),
        np.full((1, len(_QUANTILES)), expected),
        f"its pairs differ at {seen:.2g} of their bases, where the model expects {expected:.2g}, as when samples are "
        "of different species or their calls are unreliable; choose others with --samples-file"
        * bool(abs(seen - expected) > allowed),
    )
    lengths = np.sort(np.concatenate(gaps))
    real = np.searchsorted(lengths, _GAPS / expected) / max(len(lengths), 1)
    modelled = model.prior.shorter_gaps(rates, model.rho, _GAPS / expected)
    away = float((real - modelled)[np.abs(real - modelled).argmax()])
    is_off = (
        abs(away) > _SPACING_TOLERANCE + _CHANCE / np.sqrt(len(lengths) + 1) and seen > _FEW_DIFFERENCES * model.theta
    )
    words = (
        "its heterozygous sites come in clusters, as when only some bases were sequenced; give those with --callable"
        if away > 0
        else "its heterozygous sites are too evenly spaced, as when they are thinned; give all the variants"
    )
    axes = "gap / mean gap", "share of the gaps that are shorter"
    spacing = Comparison("spacing of differences", axes, _GAPS, real, modelled[None], words * bool(is_off))
    return [heterozygosity, spacing]
