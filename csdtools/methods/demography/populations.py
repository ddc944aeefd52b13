"""The history of one population or of several demes, and the model of it that msprime can simulate."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.data.sizes import PopulationSizes
from csdtools.inference.structured.sites import StructuredStudy
from csdtools.methods.demography.estimator import SizeSettings, estimate_sizes

if TYPE_CHECKING:
    import demes

    from csdtools.inference.structured.divergence import Divergence


@dataclass(frozen=True)
class PopulationHistory:
    """`sizes` has the history of each deme, or of the one population, which is named "all".

    With demes, `divergence` has their `rates` [3, source, destination] as 4Ne·m, their `split_times(mutation_rate)`
    [3, deme, deme] in generations, and `needs_gene_flow`. The first axis is an estimate and its 95% interval.
    """

    sizes: list[PopulationSizes]
    mutation_rate: float
    divergence: Divergence | None = None

    def to_demes(self) -> demes.Graph:
        """Several demes get the joint model, since a deme's own history counts its immigrants as part of its size."""
        import demes

        if self.divergence:
            names = _identifiers([sizes.name for sizes in self.sizes])
            graph: demes.Graph = self.divergence.demography(self.mutation_rate, names).to_demes()
            return graph
        (sizes,) = self.sizes
        rounded = ([float(f"{value:.4g}") for value in values[::-1]] for values in (sizes.start, sizes.size))
        builder = demes.Builder(time_units="generations")
        builder.add_deme(
            sizes.name, epochs=[{"end_time": time, "start_size": size} for time, size in zip(*rounded, strict=True)]
        )
        return demes.Graph.fromdict(builder.data)


def history_of_demes(study: StructuredStudy, settings: SizeSettings, runtime: Runtime) -> PopulationHistory:
    from csdtools.inference.structured.divergence import fit_divergence  # One population is spared loading this.

    divergence = fit_divergence(study, runtime)
    names, demes, _ = study.membership
    sizes = [
        estimate_sizes(study.linked, settings, runtime, (name, np.flatnonzero(demes == number)))
        for number, name in enumerate(names)
    ]
    return PopulationHistory(sizes, settings.mutation_rate, divergence)


def _identifiers(names: list[str]) -> list[str]:
    """The format allows only names that Python would, and the model names its own ancestors."""
    identifiers: list[str] = []
    for name in names:
        identifier = re.sub(r"^(?=\d|ancestor_)", "deme_", "".join(c if f"_{c}".isidentifier() else "_" for c in name))
        identifier = identifier if identifier.isidentifier() else f"deme_{identifier}"
        while identifier in identifiers:
            identifier += "_"
        identifiers.append(identifier)
    return identifiers
