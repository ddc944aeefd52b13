"""The table of migration, which has a row for each direction between two demes."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.inference.structured.divergence import Divergence


def rate_rows(names: list[str], rates: Float64, **columns: list[list[str]]) -> Iterator[list[str]]:
    """Give the header and the rows. `rates` is [3, source, destination], and other columns [source][destination]."""
    columns = dict(zip(("rate", "lower", "upper"), map(_as_text, rates), strict=True)) | columns
    yield ["source", "destination", *columns]
    for source, destination in permutations(range(len(names)), 2):
        yield [names[source], names[destination], *(column[source][destination] for column in columns.values())]


def migration_rows(fit: Divergence, mutation_rate: float | None) -> Iterator[list[str]]:
    split, lower, upper = map(_as_text, fit.split_times(mutation_rate))
    needs = np.where(fit.needs_gene_flow, "needed", "not_needed").tolist()
    return rate_rows(fit.names, fit.rates, gene_flow=needs, split=split, split_lower=lower, split_upper=upper)


def three_digits(value: float) -> float:
    return float(f"{value:.3g}")


def _as_text(values: Float64) -> list[list[str]]:
    return [[f"{three_digits(value):.10g}" for value in row] for row in values]
