"""Turn ρ into centimorgans."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from csdtools.base.errors import InputError, UsageError
from csdtools.data.arrays import Float64
from csdtools.inference.fit_check import FitCheck
from csdtools.methods.recombination.mapping import RateMap


class RegionRates(NamedTuple):
    """The estimate for one run of linked sites. It has cM only if a scale was given."""

    contig: str
    rates: RateMap
    theta: float
    check: FitCheck
    cm_per_mb: Float64 | None = None
    centimorgans: Float64 | None = None  # There is a value at each knot, from zero at the contig's first.


@dataclass(frozen=True)
class MapScale:
    """At most one of the first three is given."""

    mutation_rate: float | None = None
    effective_size: float | None = None
    map_length: float | None = None
    selfing: float | None = None  # This share of the offspring comes from self-fertilisation.

    def __post_init__(self) -> None:
        limits = [
            ("--mutation-rate", self.mutation_rate, 1e-13, 1e-2),
            ("--ne", self.effective_size, 1, 1e12),
            ("--map-length", self.map_length, 1e-6, 1e6),
            ("--selfing", self.selfing, 0, 0.9999),
        ]
        for option, value, least, most in limits:
            if value is not None and not least <= value <= most:
                raise UsageError(f"{option} is {value:g}; give a number from {least:g} to {most:g}")
        if [self.mutation_rate, self.effective_size, self.map_length].count(None) < 2:
            raise UsageError("give one of --mutation-rate, --ne and --map-length, since each settles the others")
        if self.selfing is not None and not (self.mutation_rate or self.effective_size):
            raise UsageError("--selfing only changes how ρ becomes cM; give it with --mutation-rate or --ne")

    def __bool__(self) -> bool:
        return bool(self.mutation_rate or self.effective_size or self.map_length)

    def __str__(self) -> str:
        selfing = f", and a selfing rate of {self.selfing:g}" if self.selfing else ""
        if self.mutation_rate:
            return f"from the mutation rate {self.mutation_rate:g}, with Ne = θ / 4μ{selfing}"
        if self.effective_size:
            return f"from Ne = {self.effective_size:g}{selfing}"
        if self.map_length:
            return f"from a map length of {self.map_length:g} cM"
        return "not given; for them, give --mutation-rate, --ne or --map-length"

    def require_selfing(self, name: str, inbreeding: float) -> None:
        """Refuse to guess why a sample is inbred, since only selfing in the population hides its crossovers."""
        if self.selfing is None and (self.mutation_rate or self.effective_size):
            raise InputError(
                f"{name} is inbred (F = {inbreeding:.2f}), and its cM depend on why; if the population selfs, give "
                f"that rate with --selfing (this F suggests {min(2 * inbreeding / (1 + inbreeding), 0.99):.2f}), "
                "or for lines that were inbred by hand give --selfing 0"
            )

    def add_centimorgans(self, regions: Iterable[RegionRates], inbreeding: float) -> Iterator[RegionRates]:
        """Between two regions of a contig, the cM rise at the mean rate of the later one.

        A crossover between copies of one haplotype leaves no trace, so only a share 1 - F of them shows. F comes from
        any rate of selfing, and is otherwise the sample's `inbreeding`, which structure causes too.
        """
        if self.map_length:
            regions = list(regions)
            cm_per_mb_per_rho = 1e6 * self.map_length / sum(region.rates.total_rho for region in regions)
        outbred = 1 - (inbreeding if self.selfing is None else self.selfing / (2 - self.selfing))
        ends: dict[str, tuple[int, float]] = {}  # Each contig has come as far as this position and these cM.
        for region in regions:
            size = region.theta / (4 * self.mutation_rate) if self.mutation_rate else self.effective_size
            cm_per_mb = region.rates.rho * (1e8 / (4 * size * outbred) if size else cm_per_mb_per_rho)
            knots = region.rates.knots
            centimorgans = np.append(0, np.cumsum(cm_per_mb * np.diff(knots) / 1e6))
            position, reached = ends.get(region.contig, (knots[0], 0))
            centimorgans += reached + (knots[0] - position) * centimorgans[-1] / (knots[-1] - knots[0])
            ends[region.contig] = knots[-1], centimorgans[-1]
            yield region._replace(cm_per_mb=cm_per_mb, centimorgans=centimorgans)
