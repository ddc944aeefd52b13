"""How linkage between common variants decays with distance, and what its shape says beside a simulation's."""

from collections.abc import Iterable
from math import exp
from typing import NamedTuple, Self

import numpy as np

from csdtools._core.bits import site_pairs
from csdtools.data.arrays import Bool, Float64, Int8, Int64, UInt64, pack_words

DISTANCES = 12 * 2.0 ** np.arange(16)  # These are the middles of the bins, in bases.
_ENDS = DISTANCES * np.sqrt(2)
_COMMON = 0.1
_MOST_UNITS = 64  # So many haplotypes or samples fill one word.
_LAG_RATIO = 1.05
_LEAST_PAIRS = 30
_LEAST_ERROR = 0.02  # No bin's r² is trusted to better than about this share of itself.
_LAST_BIN_ERROR = 6  # The last bin may pair only a region's two ends, and is this many times as noisy as it seems.
_NEIGHBOURS = 0.6  # The errors of neighbouring bins, which share trees, have about this correlation.
_HEIGHT_SD = 0.07  # Miscalls and old history scale the whole curve,
_FLOOR_SD = 0.02  # and structure and relatives add to it at every distance.
_SPEEDS = np.geomspace(1 / 30, 30, 137)
_CROSSOVER_SHARES = np.geomspace(1 / 40, 1.2, 56)
_RATIOS = np.geomspace(0.5, 32, 25)  # Conversions are this many times as frequent as crossovers.
_TRACTS = np.geomspace(100, 1600, 9)
_USUAL_TRACT = 400  # This centres the prior on the length of tracts,
_TRACT_SD = 0.7  # whose log has this standard deviation.
_MATCHED_AT = 15  # Haplotypes are shared over about this much ρ,
_MATCH_SD = 0.25  # and the log of the rate that they imply has about this error there.
_CONVINCING = 20  # Gene conversion must lower χ² by this much. Hotspots and selection can imitate half of that.


class LinkageDecay(NamedTuple):
    sums: Float64  # These sum r² over the pairs of sites in each bin of distance.
    pairs: Float64

    @classmethod
    def of(cls, positions: Int64, alleles: Int8, pieces: Int64, ploidy: int = 1) -> Self:
        """`alleles` is [site, haplotype]. Only sites with the same number in `pieces` are paired.

        With a `ploidy` of two, neighbouring haplotypes make a sample and r² is that of the genotypes. A phase that was
        inferred would add linkage of its own.
        """
        count = alleles.shape[1] // ploidy
        units = alleles[:, : count * ploidy].reshape(len(alleles), count, ploidy)
        units = units[:, :: -(-count // _MOST_UNITS)]
        known = _as_word((units >= 0).all(axis=2))
        ones = np.array([_as_word(units[..., side] == 1) & known for side in range(ploidy)])
        frequencies = _count(ones) / ploidy / _count(known[None]).clip(1)
        is_common = np.abs(frequencies - 0.5) <= 0.5 - _COMMON
        steps = np.log(max(int(is_common.sum()) - 1, 1)) / np.log(_LAG_RATIO)
        lags = np.unique((_LAG_RATIO ** np.arange(steps)).astype(np.int64))
        carriers = np.ascontiguousarray(ones.T[is_common])
        return cls(
            *site_pairs.r_squared(positions[is_common], pieces[is_common], carriers, known[is_common], lags, _ENDS)
        )

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        return cls(*np.sum(list(parts), axis=0))

    @property
    def r_squared(self) -> Float64:
        """The mean in each bin, which is NaN where there are too few pairs."""
        return np.where(self.pairs >= _LEAST_PAIRS, self.sums / self.pairs.clip(1), np.nan)

    def at_rate(self, ratio: float) -> Float64:
        """Return `r_squared` as it would be if all rates of recombination were multiplied by `ratio`."""
        curve = self.r_squared
        return np.where(np.isnan(curve), np.nan, _read(curve, DISTANCES * ratio))


class Conversion(NamedTuple):
    """Rates are multiples of the rate of crossovers in the simulations, which have no gene conversion."""

    crossovers: float
    conversions: float  # Tracts start at this rate,
    tract: float  # and have this mean length in bases.
    error: float  # This is the standard error of the log of `crossovers`.

    def crossover_share(self, rho: float) -> float:
        """Return the share that crossovers have in the rate `rho`, which was estimated from shared haplotypes."""
        reach = np.array(_MATCHED_AT / rho)
        return float(self.crossovers / (self.crossovers + self.conversions * _parting(reach, self.tract) / reach))

    def distances(self) -> Float64:
        """Return how far apart simulated sites must be to be as linked as real ones in each bin."""
        return np.asarray(self.crossovers * DISTANCES + self.conversions * _parting(DISTANCES, self.tract))

    def applied_to(self, curve: Float64) -> Float64:
        return np.where(np.isnan(curve), np.nan, _read(curve, self.distances()))


class LinkageComparison:
    """Real linkage beside that of several simulations, whose spread shows what chance can do."""

    def __init__(self, real: Float64, simulated: Float64) -> None:
        """The curves of r² are [bin] and [simulation, bin]."""
        self._used = np.isfinite(real) & np.isfinite(simulated).all(axis=0)
        self._real = real[self._used]
        self._mean = simulated.mean(axis=0)
        mean = self._mean[self._used]
        variances = np.pad(simulated[:, self._used].var(axis=0, ddof=1) / mean**2, 1, "edge") if len(mean) else mean
        by_chance = mean * np.sqrt((variances[:-2] + variances[1:-1] + variances[2:]) / 3)
        linked = mean - mean.min(initial=1)  # The rest is what unlinked sites have in a sample of this size.
        errors = np.hypot(by_chance, _LEAST_ERROR * linked + 1e-4)
        errors[-1:] *= _LAST_BIN_ERROR
        apart = np.abs(np.subtract.outer(*[np.arange(len(mean))] * 2))
        noise = np.outer(errors, errors) * _NEIGHBOURS**apart
        self._precision = np.linalg.inv(noise + np.outer(linked, linked) * _HEIGHT_SD**2 + _FLOOR_SD**2)

    def speed(self, conversion: Conversion | None = None) -> tuple[float, float]:
        """Return how many times as fast real linkage decays, and the standard error of the log of that."""
        distances = conversion.distances() if conversion else DISTANCES
        log_speed, error = _posterior(np.log(_SPEEDS), self._misfits(np.outer(_SPEEDS, distances)))
        return float(np.exp(log_speed)), error

    def conversion(self, rho: float) -> Conversion | None:
        """Find any gene conversion that the simulations, whose mean rate is `rho`, took for crossovers.

        Tracts part close sites as crossovers do, but add nothing beyond their own length. The simulations were
        matched to the sample's haplotypes, so the two must agree at about the distance over which those are shared.
        """
        crossovers, ratios, tracts = (axis.ravel() for axis in np.meshgrid(_CROSSOVER_SHARES, _RATIOS, _TRACTS))
        conversions = crossovers * ratios
        reach = np.append(DISTANCES, _MATCHED_AT / rho)
        distances = np.outer(crossovers, reach) + conversions[:, None] * _parting(reach, tracts[:, None])
        misfits = self._misfits(distances[:, :-1]) + (np.log(distances[:, -1] / reach[-1]) / _MATCH_SD) ** 2
        misfits += (np.log(tracts / _USUAL_TRACT) / _TRACT_SD) ** 2
        without = self._misfits(np.outer(_SPEEDS, DISTANCES)) + (np.log(_SPEEDS) / _MATCH_SD) ** 2
        if without.min() - misfits.min() < _CONVINCING:
            return None
        log_crossovers, error = _posterior(np.log(crossovers), misfits)
        log_conversions, log_tract = (_posterior(np.log(values), misfits)[0] for values in (conversions, tracts))
        return Conversion(exp(log_crossovers), exp(log_conversions), exp(log_tract), error)

    def _misfits(self, distances: Float64) -> Float64:
        residuals = self._real - _read(self._mean, distances[..., self._used])
        return np.asarray(np.sum(residuals @ self._precision * residuals, axis=-1))


def _as_word(bits: Bool) -> UInt64:
    return np.asarray(pack_words(np.pad(bits, ((0, 0), (0, _MOST_UNITS - bits.shape[1])))).view(np.uint64)[:, 0])


def _count(words: UInt64) -> Float64:
    """Count the bits of each site, in words that are [side of a sample, site]."""
    return np.asarray(np.bitwise_count(words).sum(axis=0, dtype=np.float64))


def _parting(distances: Float64, tract: Float64 | float) -> Float64:
    """Return the starts of tracts that cover just one of two sites, in bases."""
    return np.asarray(-2 * tract * np.expm1(-distances / tract))


def _read(curve: Float64, distances: Float64) -> Float64:
    is_known = np.isfinite(curve)
    if not is_known.any():
        return np.full(distances.shape, np.nan)
    floor = 0.9 * np.min(curve[is_known]) - 1e-9  # What lies above this falls as a power of the distance.
    logs = np.interp(np.log(distances), np.log(DISTANCES[is_known]), np.log(curve[is_known] - floor))
    return np.asarray(np.exp(logs) + floor)


def _posterior(values: Float64, misfits: Float64) -> tuple[float, float]:
    """Return the mean and standard deviation of a grid of values, each weighted by its likelihood."""
    weights = np.exp((misfits.min() - misfits) / 2)
    mean = np.average(values, weights=weights)
    return float(mean), float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))
