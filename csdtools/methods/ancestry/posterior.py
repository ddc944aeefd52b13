"""Local ancestry: the posterior deme in which a haplotype is absorbed by the samples that have demes.

A haplotype with no deme starts in one more, which has no donors, and soon leaves for any of the others. How soon is the
age of the admixture, and sets the length of its tracts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from csdtools.base.threads import Workers
from csdtools.data.arrays import Float32, Float64, Int8, Int32, Int64
from csdtools.inference.csd.decoding import Posterior
from csdtools.inference.csd.terms import DemeLabels, ScaledRates, SiteBlock, Term
from csdtools.inference.peaks import climb
from csdtools.inference.structured.surface import CSD, IslandParameters, LikelihoodSurface
from csdtools.model.demes import Demes

_QUERIES = 6  # of each kind, for the fit
_REACH = np.log([1e3, 1e4, 1e3, 1e3])
_MIGRATION, _LEAVING = 3, 1000  # where the search starts


@dataclass(frozen=True)
class Ancestry:
    labels: Int8  # per haplotype; those with no deme have the number after the last
    sizes: Float64
    workers: Workers

    def fit(
        self, window: SiteBlock, present: Int32, diversity: float, theta: float | None, rho: float | None
    ) -> IslandParameters:
        """The rates under which a few haplotypes are likeliest. They are settings, and not estimates."""
        is_admixed = self.labels[present] == len(self.sizes)
        kinds = [own for own in (present[is_admixed], present[~is_admixed]) if len(own)]
        queries = np.unique([own[np.linspace(0, len(own) - 1, _QUERIES).astype(int)] for own in kinds])
        terms = [self._term(query, present) for query in queries.tolist()]
        surface = LikelihoodSurface(window, self.labels, len(self.sizes) + 1, terms, self.workers)
        start = np.array([theta or diversity, diversity if rho is None else rho, _MIGRATION, _LEAVING])
        free = np.array([theta is None, rho is None, True, is_admixed.any()])

        def point(logs: Float64) -> IslandParameters:
            values = start.copy()
            values[free] *= np.exp(logs)
            migration = np.zeros((len(self.sizes) + 1,) * 2)
            migration[:-1, :-1], migration[-1] = values[2], values[3] / len(self.sizes)
            return IslandParameters(
                Demes(np.append(self.sizes, 1e-9 * self.sizes.sum()), migration), ScaledRates(*values[:2].tolist())
            )

        def height(points: Float64) -> Float64:
            return surface.at(list(map(point, points))) / 10

        return point(climb(height, np.zeros(free.sum()), -_REACH[free], _REACH[free]))

    def decode(self, point: IslandParameters, window: SiteBlock, present: Int32, sites: Int64) -> Iterator[Float32]:
        """For each haplotype that is present, [site, deme]."""
        # Were an admixed lineage to migrate on from its source, the deme of absorption would say less of that.
        admixed = Demes(
            point.demes.sizes, point.demes.migration * (np.arange(len(point.demes)) == len(self.sizes))[:, None]
        )
        structures = [DemeLabels(demes, self.labels, self.labels) for demes in (point.demes, admixed)]
        tables = cache(lambda setting: CSD.tables(window, setting, point.rates))

        def posterior(query: int) -> Float32:
            term = structures[int(self.labels[query] == len(self.sizes))].place(self._term(query, present))
            return Posterior(tables(term.setting), window, term).demes[sites, :-1].astype(np.float32)

        return self.workers.map(posterior, present.tolist())

    def _term(self, query: int, present: Int32) -> Term:
        """A sample's other haplotype is no donor: in an inbred line it would be the only one."""
        return Term(query, present[(self.labels[present] < len(self.sizes)) & (present // 2 != query // 2)])
