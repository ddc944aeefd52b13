"""Turn the arguments that the functions of the API share into a study, by the same checks as files go through."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from csdtools.api.checks import as_intervals
from csdtools.api.variants import Variants
from csdtools.base.choices import DataKind
from csdtools.base.errors import InputError, TooLargeError, UsageError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Int8
from csdtools.data.genetic_map import ContigMap, GeneticMaps
from csdtools.data.intervals import GenomeIntervals
from csdtools.data.scope import Scope
from csdtools.qc.linked import Coverage
from csdtools.qc.reference import ArrayReference
from csdtools.qc.sex import FEMALE, MALE, UNKNOWN
from csdtools.qc.study import Study, read_study

# Bases are given as a list of (start, end), in which an end is left out, or as such a list for each chromosome.
type Bases = ArrayLike | Mapping[str, ArrayLike]
type DataName = Literal["sequence", "array"]
type Sexes = Mapping[str, Literal["male", "female"]]

_SEX_CODES = {"male": MALE, "female": FEMALE}


@contextmanager
def running(threads: int, seed: int) -> Iterator[Runtime]:
    """Give a function its runtime. What a command would report as bad input is raised as a ValueError."""
    try:
        with Runtime(threads, seed) as runtime:
            yield runtime
    except TooLargeError:
        raise
    except (InputError, UsageError) as fault:
        raise ValueError(re.sub(r"(?<= )--[a-z-]+", _as_argument, str(fault))) from None


def _as_argument(option: re.Match[str]) -> str:
    """Messages name the options of a command, and each has an argument of the like name here."""
    name = option[0].removeprefix("--").replace("-", "_")
    return {"callable": "callable_bases", "map": "genetic_map", "samples_file": "samples"}.get(name, name)


def study_of(
    variants: Variants,
    runtime: Runtime,
    reference: Variants | None = None,
    maps: GeneticMaps | None = None,
    sexes: Sexes | None = None,
    weighing_reads: bool = False,
) -> Study:
    """Unless a function is `weighing_reads`, it takes every call as certain, and shallow samples are refused."""
    panel = None if reference is None else ArrayReference(reference.source)
    scope = Scope(maps=maps, sexes=_sex_codes(sexes, variants.samples))
    study = read_study(variants.source, scope, panel, runtime, trusting_calls=not weighing_reads)
    return replace(study, bases=variants.bases)


def _sex_codes(sexes: Sexes | None, samples: list[str]) -> Int8 | None:
    if not sexes:
        return None
    known = set(samples)
    for sample, sex in sexes.items():
        if sample not in known or sex not in _SEX_CODES:
            raise ValueError(f"sexes has {sample!r}: {sex!r}; it must map names of samples to 'male' or 'female'")
    return np.array([_SEX_CODES[sexes[sample]] if sample in sexes else UNKNOWN for sample in samples], np.int8)


def maps_of(variants: Variants, genetic_map: GeneticMaps | None, centimorgans: ArrayLike | None) -> GeneticMaps | None:
    """The map is either one that `read_map` gave, or the cM of each site of one chromosome."""
    if centimorgans is None:
        return genetic_map
    if genetic_map is not None or len(variants.source.contigs) > 1:
        raise ValueError("centimorgans are for one chromosome, and take the place of genetic_map")
    values = np.asarray(centimorgans, np.float64)
    if values.shape != variants.positions.shape or not np.all(np.isfinite(values)) or np.any(np.diff(values) < 0):
        raise ValueError("centimorgans must have a value for each position, and never fall")
    positions, firsts = np.unique(variants.positions, return_index=True)
    return ContigMap(positions.astype(np.float64), values[firsts]) if len(positions) > 1 else None


def coverage_of(
    variants: Variants, data: DataName | None, mask: Bases | None, callable_bases: Bases | None
) -> Coverage:
    def by_chromosome(bases: Bases | None, name: str) -> GenomeIntervals | None:
        if bases is None:
            return None
        if not isinstance(bases, Mapping):
            if len(variants.source.contigs) > 1:
                raise ValueError(f"with several chromosomes, {name} must be a dictionary with a list for each")
            bases = dict.fromkeys(variants.source.contigs, bases)
        return GenomeIntervals(name, {contig: as_intervals(listed, name) for contig, listed in bases.items()})

    kind = None if data is None else DataKind(data)
    return Coverage(kind, by_chromosome(mask, "the mask"), by_chromosome(callable_bases, "callable_bases"))
