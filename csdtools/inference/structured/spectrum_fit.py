"""Fit joint spectra by composite likelihood, and measure by blocks of the genome how far linkage inflates it."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from csdtools.data.arrays import Bool, Float64
from csdtools.inference.structured.joint_counts import JointCounts
from csdtools.inference.structured.split_parameters import SplitParameters
from csdtools.model.joint_spectrum import count_transform, joint_spectra

_STRAYS = 3e-4  # This share of the sites is taken to lie in any cell at random, as mismapped reads might put them.
_STEP = 1e-4  # Derivatives are taken over this step.
_DAMPINGS = np.geomspace(1e-5, 10, 8)  # All of these are tried at once, since the kernel has as many lanes.
_LONGEST_STEP = 2
_MOST_ITERATIONS = 60
_SETTLED = 0.005  # A smaller gain in log-likelihood ends a search.
_PROFILE_POINTS = 10


class SpectrumLikelihood:
    """Cells count as Poisson variables, each with a weight. A cell that faults may have spoilt has none."""

    def __init__(self, counts: JointCounts, parameters: SplitParameters, diversity: float, is_trusted: Bool) -> None:
        self.counts = counts
        self.parameters = parameters
        self.weights = is_trusted / _dispersions(counts) / (parameters.num_demes - 1)
        self.diversity = diversity
        pair = counts.cells.pair
        carriers = counts.cells.carriers
        self._singleton_haplotypes = np.sum(carriers * counts.cells.sizes, axis=1) * (carriers.sum(axis=1) == 1)
        self._strays = _STRAYS * (np.bincount(pair, counts.total).clip(1) / np.bincount(pair))[pair]

    def expected(self, points: Float64) -> Float64:
        """Return the sites as [point, cell]."""
        cells = self.counts.cells
        lengths = joint_spectra(self.parameters.models(points), cells.haplotypes, cells.pairs)
        miscalls = self.parameters.miscalls(points)
        recurrence = points[:, self.parameters.is_recurrence, None]
        spectra = []
        for spectrum in lengths:
            spectrum = spectrum * self.diversity / 2
            spectrum += recurrence * _double_hits(spectrum)
            rows, columns = (_miscalling(size - 1, miscalls) for size in spectrum.shape[1:])
            spectra.append((rows @ spectrum @ columns.mT).clip(0))
        false = np.outer(self.parameters.false_singletons(points), self._singleton_haplotypes) * self.diversity
        return np.asarray((cells.fold(spectra) + false) * self.counts.bases.sum() + self._strays)

    def losses(self, points: Float64, expected: Float64) -> Float64:
        """Return the negative log-posteriors, up to a constant."""
        seen = self.counts.total
        misfits = expected - seen - seen * np.log(expected / seen.clip(1e-9))
        deviations = (points - self.parameters.prior_mean) / self.parameters.prior_sd
        return np.asarray(misfits @ self.weights + np.sum(deviations**2, axis=1) / 2)

    def climb(self, start: Float64, is_free: Bool, settled: float = _SETTLED) -> SpectrumPeak:
        """Maximise by damped Fisher scoring, within the bounds."""
        limits = self.parameters.lowest, self.parameters.highest
        expected = self.expected(start[None])
        peak = SpectrumPeak(self, start, is_free, expected[0], float(self.losses(start[None], expected)[0]))
        for _ in range(_MOST_ITERATIONS):
            points = np.clip(peak.values + peak.steps(), *limits)
            expected = self.expected(points)
            losses = self.losses(points, expected)
            best = int(losses.argmin())
            gain = peak.loss - losses[best]
            if gain > 0:
                peak = SpectrumPeak(self, points[best], is_free, expected[best], float(losses[best]))
            if not gain > settled:
                break
        return peak


@dataclass(frozen=True)
class SpectrumPeak:
    """A point of the likelihood, usually its peak. Vectors and matrices are zero for parameters that are not free."""

    likelihood: SpectrumLikelihood
    values: Float64
    is_free: Bool
    expected: Float64
    loss: float

    @cached_property
    def _slopes(self) -> Float64:
        """The derivatives of the logs of the expected sites, as [parameter, cell]."""
        slopes = np.zeros((len(self.values), len(self.expected)))
        nudged = self.values + _STEP * np.eye(len(self.values))[self.is_free]
        slopes[self.is_free] = np.log(self.likelihood.expected(nudged) / self.expected) / _STEP
        return slopes

    @cached_property
    def _prior_precision(self) -> Float64:
        return np.diag(self.likelihood.parameters.prior_sd**-2)

    @cached_property
    def _information(self) -> Float64:
        weighted = self._slopes * (self.likelihood.weights * self.expected)
        return np.asarray(weighted @ self._slopes.T + self._prior_precision)

    @cached_property
    def _score_variance(self) -> Float64:
        scores = self.likelihood.counts.residuals @ (self._slopes * self.likelihood.weights).T
        return np.asarray(scores.T @ scores)

    @cached_property
    def _naive_covariance(self) -> Float64:
        return np.asarray(np.linalg.inv(self._information) * np.outer(self.is_free, self.is_free))

    @cached_property
    def covariance(self) -> Float64:
        """Godambe's covariance, which allows for linkage. The prior's is left where the data say nothing."""
        variance = self._score_variance + self._prior_precision
        return np.asarray(self._naive_covariance @ variance @ self._naive_covariance)

    @property
    def optimism(self) -> float:
        """Twice the log-likelihood that the parameters gain by fitting noise. Unlinked sites would make it a count."""
        return float(np.trace(self._naive_covariance @ self._score_variance))

    def inflation(self, is_tested: Bool) -> float:
        """Return how many times too high a likelihood ratio for these parameters is."""
        tested = np.ix_(is_tested, is_tested)
        ratios = np.linalg.solve(self._naive_covariance[tested], self.covariance[tested])
        return max(float(np.trace(ratios)) / len(ratios), 0.5)

    def steps(self) -> Float64:
        """Return a step for each damping. A parameter that a step would take past a bound goes just to that bound."""
        parameters = self.likelihood.parameters
        pull = (parameters.prior_mean - self.values) / parameters.prior_sd**2
        score = self._slopes @ (self.likelihood.weights * (self.likelihood.counts.total - self.expected)) + pull
        least = parameters.lowest - self.values
        most = parameters.highest - self.values
        is_held = ~self.is_free | ((least >= 0) & (score < 0)) | ((most <= 0) & (score > 0))
        is_held = np.tile(is_held, (len(_DAMPINGS), 1))
        scales = np.diag(self._information)
        systems = self._information + _DAMPINGS[:, None, None] * np.diag(scales + np.median(scales[self.is_free]))
        steps = np.zeros(is_held.shape)
        for _ in range(3):
            rows = np.where(is_held[..., None], np.eye(len(score)), systems)
            wanted = np.linalg.solve(rows, np.where(is_held, steps, score)[..., None])[..., 0]
            steps = wanted.clip(least, most)
            is_held |= steps != wanted
        return np.asarray(steps / (np.abs(steps).max(axis=1, keepdims=True) / _LONGEST_STEP).clip(1))

    def profile_end(self, index: int, deviates: float) -> float:
        """Move one parameter, refitting the others, until the likelihood has fallen by so many signed `deviates`."""
        parameters = self.likelihood.parameters
        is_moved = np.arange(len(self.values)) == index
        bound = float((parameters.highest if deviates > 0 else parameters.lowest)[index])
        room = abs(bound - self.values[index])
        inflation = self.inflation(is_moved)
        target = abs(deviates)
        inner = self
        inside = 0.0, 0.0  # These have a distance and its deviates.
        outside = None
        distance = min(target * float(np.sqrt(self.covariance[index, index])), 1)
        for _ in range(_PROFILE_POINTS):
            distance = min(distance, room)
            start = np.where(is_moved, self.values[index] + np.sign(deviates) * distance, inner.values)
            trial = self.likelihood.climb(start, self.is_free & ~is_moved, 0.02 * inflation)
            reached = float(np.sqrt(max(2 * (trial.loss - self.loss) / inflation, 0)))
            if reached >= target:
                outside = distance, reached
            elif distance == room:
                return bound
            else:
                inner = trial
                inside = distance, reached
            if outside:
                share = np.clip((target - inside[1]) / (outside[1] - inside[1]), 0.05, 0.95)
                share = share if inside[1] > 0.3 or not inside[0] else 0.5  # A plateau says nothing of where it ends.
                distance = inside[0] + float(share) * (outside[0] - inside[0])
            else:
                distance *= min(1.1 * target / max(reached, 1e-9), 2.5)
            if abs(reached - target) < 0.1:
                break
        return float(self.values[index] + np.sign(deviates) * min(distance, room))


def _dispersions(counts: JointCounts) -> Float64:
    """Return each cell's variance over its mean, which is high where long branches put many sites in one cell.

    Cells are pooled by the octave of their minor count, and by whether both demes have the allele.
    """
    carriers = counts.cells.carriers
    classes = 2 * np.log2(carriers.sum(axis=1)).astype(int) + (carriers.min(axis=1) > 0)
    variances = np.bincount(classes, np.sum(counts.residuals**2, axis=0))
    means = np.bincount(classes, counts.total)
    usual = variances.sum() / means.sum()
    return np.asarray(((variances + 30 * usual) / (means + 30))[classes].clip(0.1))


def _double_hits(spectrum: Float64) -> Float64:
    """Return the sites per base at which each deme has a mutation of its own, as [model, carriers, carriers]."""
    first = spectrum[:, :, 0].copy()
    second = spectrum[:, 0, :].copy()
    both = 2 * first[:, :, None] * second[:, None, :]
    return np.asarray(both + both[:, ::-1, ::-1]) / 2


@cache
def _inverse_transform(size: int) -> Float64:
    return np.asarray(np.linalg.inv(count_transform(size)), np.float64)


def _miscalling(size: int, miscalls: Float64) -> Float64:
    """Return the chances [model, carriers that are called, true carriers]."""
    fading = (1 - 2 * miscalls[:, None, None]) ** np.arange(size + 1)
    return np.asarray(count_transform(size) * fading @ _inverse_transform(size))
