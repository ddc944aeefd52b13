"""Join the spectrum, the linkage and the pairs' scores in one Gaussian likelihood.

Nearby sites are linked, and all three come from the same trees. Their covariance is therefore measured over blocks of
the genome. What the model itself may have wrong is added to it, so that no amount of data makes the fit too sure.
"""

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.inference.sizes.expectations import Expectations
from csdtools.inference.sizes.pair_scores import INTERVALS, PairScores
from csdtools.inference.sizes.tallies import Tallies

# These errors of the model are shares of each bin of the spectrum, each distance's linkage, and each interval's pairs.
_SPECTRUM_ERROR = 0.005
_LINKAGE_ERROR = 0.05
_PAIR_ERROR = 0.05
_FILTER_ERROR = 0.3  # A filter's chances are those of a constant population, and err by this times their deviation.
_LEAST_INFORMATION = 0.01
_TRACT_VARIANCE = 0.5  # This is added to each score, since one that comes from few tracts is far from Gaussian.
_FEWEST_BLOCKS = 50
_MOST_BLOCKS = 2000
_LINKED_BLOCKS = 0.15  # Blocks are joined while the numbers of sites in neighbours are more correlated than this.
_LONG_RUN = 6  # Any more variance that runs of this many blocks show is added.


class Evidence:
    """The log-likelihood of some parameters is minus half the sum of their squared `residuals`."""

    def __init__(
        self, expectations: Expectations, tallies: Tallies, pairs: PairScores | None, knows_filter: bool = False
    ) -> None:
        """Unless it `knows_filter`, the threshold of a filter on a larger cohort may be off by a factor of two."""
        self.expectations = expectations
        self.has_pairs = pairs is not None
        spectrum = tallies.spectra.sum(axis=0)
        squares, products, _ = tallies.linkage[..., expectations.linkage_levels].transpose(1, 0, 2)
        linkage = squares.sum(axis=0) / products.sum(axis=0)
        deviations = [
            tallies.spectra - np.outer(tallies.bases / tallies.bases.sum(), spectrum),
            (squares - linkage * products) / products.sum(axis=0),
        ]
        passing = expectations.passing
        neutral = expectations.sites_at_theta / np.arange(1, len(passing) + 1)
        doubts = np.array(
            [_FILTER_ERROR * np.sqrt(passing * (1 - passing)), passing - expectations.passing_if_stricter]
        )
        filter_errors, threshold_errors = np.add.reduceat(doubts * neutral, tallies.bins - 1, axis=1)
        variances = [1 + (_SPECTRUM_ERROR * spectrum) ** 2 + filter_errors**2, (_LINKAGE_ERROR * linkage) ** 2 + 1e-12]
        self.observed = np.append(spectrum, linkage)
        direct = len(self.observed)
        design = np.eye(direct, direct + INTERVALS + 3)
        observed = self.observed
        errors = np.zeros((direct, INTERVALS))
        if pairs:
            values, vectors = np.linalg.eigh(pairs.information)
            roots = np.sqrt(values[values > _LEAST_INFORMATION])
            vectors = vectors[:, values > _LEAST_INFORMATION]
            scores = pairs.scores @ vectors / roots
            slopes = (vectors * roots).T
            deviations.append(scores - np.outer(pairs.exposures / pairs.exposures.sum(), scores.sum(axis=0)))
            variances.append(_TRACT_VARIANCE / roots**2)
            observed = np.append(observed, scores.sum(axis=0) + slopes @ (pairs.point / pairs.units))
            design = np.vstack([design, np.pad(slopes / pairs.units, ((0, 0), (direct, 0)))])
            errors = np.vstack([errors, _PAIR_ERROR * slopes[:, :INTERVALS]])
        covariance = _covariance(np.hstack(deviations)[tallies.bases > 0], len(spectrum))
        covariance += np.diag(np.concatenate(variances)) + errors @ errors.T
        if not knows_filter:
            covariance[: len(spectrum), : len(spectrum)] += np.outer(threshold_errors, threshold_errors)
        self.errors: Float64 = np.sqrt(covariance.diagonal()[:direct])
        factor = np.linalg.cholesky(covariance)
        self.log_scale = float(-np.log(factor.diagonal()).sum())  # This completes the log-likelihood.
        self._observed = np.linalg.solve(factor, observed)
        self._design = np.linalg.solve(factor, design).T

    def residuals(self, parameters: Float64) -> Float64:
        return np.asarray(self._observed - self.expectations.statistics(parameters) @ self._design)


def _covariance(deviations: Float64, bins: int) -> Float64:
    """Return the covariance of the sums of [chunk, statistic], whose first columns are the `bins` of the spectrum."""
    while len(deviations) >= 2 * _FEWEST_BLOCKS:
        sites = deviations[:, :bins].sum(axis=1)
        if len(deviations) < _MOST_BLOCKS and sites[1:] @ sites[:-1] < _LINKED_BLOCKS * (sites @ sites):
            break
        deviations = np.add.reduceat(deviations, np.arange(0, len(deviations), 2))
    blocks, statistics = deviations.shape
    pairs = _runs(deviations, 2)
    covariance = pairs.T @ pairs
    longer = np.sum(_runs(deviations, _LONG_RUN) ** 2, axis=0)
    # A covariance from few blocks is too small in some directions, which the fit would favour.
    crowding = statistics / (0.75 * blocks)
    extra = crowding**2 / 4 * covariance.diagonal()
    extra[bins:] += (longer - covariance.diagonal()).clip(0)[bins:]
    return np.asarray(covariance * (1 + crowding) + np.diag(extra))


def _runs(deviations: Float64, length: int) -> Float64:
    """Sum each run of blocks, scaled so that the runs' products add up to Bartlett's estimate of the covariance."""
    sums = np.cumsum(np.pad(deviations, ((length, length - 1), (0, 0))), axis=0)
    return np.asarray((sums[length:] - sums[:-length]) / np.sqrt(length))
