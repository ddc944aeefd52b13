"""The table of sizes through time, which has a row for each epoch of each deme."""

from collections.abc import Iterable, Iterator

from csdtools.data.sizes import PopulationSizes


def size_rows(demes: Iterable[PopulationSizes]) -> Iterator[list[str]]:
    yield ["deme", "start", "end", "size", "lower", "upper"]
    for deme in demes:
        for values in zip(deme.start, deme.end, deme.size, deme.lower, deme.upper, strict=True):
            yield [deme.name, *(f"{float(f'{value:.4g}'):.12g}" for value in values)]
