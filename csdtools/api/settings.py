"""Where the sites lie, and which model explains them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from csdtools.api.checks import as_amounts, as_haplotypes, as_intervals, as_positions, whole_numbers
from csdtools.base.choices import DEFAULT_INTERVALS, MOST_INTERVALS, CsdName
from csdtools.data.arrays import Float64, Int8
from csdtools.data.haplotypes import MISSING
from csdtools.inference.csd.chains import ChainCsd
from csdtools.inference.csd.family import make_csd
from csdtools.model.demes import Demes
from csdtools.model.loci import LocusLayout
from csdtools.model.mutation import Mutation
from csdtools.model.tables import Skipping
from csdtools.model.times import OLDEST, TimeGrid

Name = Literal["smc", "fd", "ls", "sd", "ps", "lc", "nc", "nc-a", "true"]
_SKIPPING = {2: Skipping.NONE, 3: Skipping.NONE, 4: Skipping.TOTALS, 5: Skipping.GAPS}


class Loci:
    """The positions of the sites, in bases.

    In `sequence` data, every base from the first site to the last is a locus, and between the sites everyone has allele
    0. Otherwise only the sites are loci. `recombination` is (starts, rates): from each start on, recombination per base
    is ρ times the rate. `mask` lists (start, end) of bases that were not observed; an end is not among them.
    """

    def __init__(
        self,
        positions: ArrayLike,
        *,
        sequence: bool,
        recombination: tuple[ArrayLike, ArrayLike] = ((0,), (1,)),
        mask: ArrayLike = (),
    ) -> None:
        self.positions = as_positions(positions)
        knots = as_positions(recombination[0], "the map's starts")
        rates = as_amounts(recombination[1], "the map's rates", len(knots))
        self.layout = LocusLayout(sequence, knots, rates, as_intervals(mask, "the mask"))

    def __len__(self) -> int:
        return len(self.positions)


class Model:
    """A CSD, and how to compute it.

    `intervals` is their number, or for smc and nc-a the times at which they start, in units of the mean absorption
    time. `mutation` is the matrix [from allele, to allele]. `algorithm` is the thesis's number, and `limits` are those
    of the partition: none for the trivial one, one for C_s, and by default the cheapest. These two change only speed,
    except that `Panel.genotypes` groups the donors of a large panel by the partition. The CSDs smc, ps, lc, nc and true
    can have `demes`.
    """

    def __init__(
        self,
        csd: Name = "smc",
        *,
        intervals: int | Sequence[float] | Float64 = DEFAULT_INTERVALS,
        mutation: ArrayLike = ((0, 1), (1, 0)),
        demes: Demes | None = None,
        algorithm: Literal[2, 3, 4, 5] = 5,
        limits: Sequence[int] | None = None,
    ) -> None:
        if csd not in list(CsdName) or algorithm not in _SKIPPING:
            raise ValueError(f"csd must be one of {', '.join(CsdName)}, and algorithm from 2 to 5")
        if demes is not None and not (isinstance(demes, Demes) and CsdName(csd).has_demes):
            raise ValueError("demes must be as Demes(sizes, migration), and the CSD smc, ps, lc, nc or true")
        self.name = CsdName(csd)
        self.demes = demes
        self.csd = make_csd(CsdName(csd), Mutation(mutation), _times(intervals))
        if isinstance(self.csd, ChainCsd):
            self.csd = replace(self.csd, skipping=_SKIPPING[algorithm])
        limits = None if limits is None else whole_numbers(limits, "limits").ravel().tolist()
        self.limits = () if algorithm == 2 else limits
        if limits and (len(limits) > 15 or not 1 <= min(limits) <= max(limits) <= 2**15):
            raise ValueError("there may be up to 15 limits, each from 1 to 32,768")


def _times(intervals: int | Sequence[float] | Float64) -> int | TimeGrid:
    if isinstance(intervals, int | np.integer):
        if not 1 <= intervals <= MOST_INTERVALS:
            raise ValueError(f"there may be from 1 to {MOST_INTERVALS:,} intervals")
        return int(intervals)
    starts = np.array(intervals, np.float64)
    if starts.ndim != 1 or not 0 < len(starts) <= MOST_INTERVALS or starts[0] != 0 or not starts[-1] <= OLDEST:
        raise ValueError(f"intervals must be a number, or starts from 0 up to at most {OLDEST:.0f}")
    if not np.all(np.diff(starts) >= 1e-4):
        raise ValueError("the starts of the intervals must rise, each by 0.0001 at least")
    return TimeGrid(starts)


def checked(loci: object, model: object) -> Model:
    if not isinstance(loci, Loci) or not isinstance(model, Model | None):
        raise TypeError('loci must be as Loci(positions, sequence=True), and a model as Model("ls")')
    return model or Model()


def as_queries(haplotypes: ArrayLike, loci: Loci, model: Model) -> Int8:
    alleles = as_haplotypes(haplotypes, "haplotypes", len(loci), model.csd.mutation.alleles)
    return np.where(loci.layout.unobserved.contains(loci.positions)[:, None], np.int8(MISSING), alleles)
