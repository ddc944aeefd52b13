"""The Python API, on numpy arrays. docs/python.md has examples.

Haplotypes are [site, haplotype] and genotypes [site, sample, 2], as in tskit and scikit-allel. Alleles are numbered
from zero, and -1 is missing. Bad arguments raise ValueError. An input that is too large for its method raises
TooLargeError.
"""

from csdtools.api.genealogies import TreeSequences
from csdtools.api.genealogy import AbsorptionTimes, CoalescenceTimes, TimeScan, YoungSegments, tmrca
from csdtools.api.imputation import Imputation, impute
from csdtools.api.likelihoods import Panel, likelihood
from csdtools.api.local_ancestry import LocalAncestry, ancestry
from csdtools.api.local_trees import LocalTrees, trees
from csdtools.api.migration_rates import MigrationRates, migration
from csdtools.api.phasing import PhasedVariants, phase
from csdtools.api.population_history import demography
from csdtools.api.readers import ChromosomeMaps, read_alignments, read_map, read_vcf
from csdtools.api.recombination import Hotspots, RecombinationMap, recombination_map
from csdtools.api.sampled import Genealogy, importance
from csdtools.api.settings import Loci, Model
from csdtools.api.variants import Variants
from csdtools.base.errors import TooLargeError
from csdtools.data.sizes import PopulationSizes
from csdtools.data.trees import AlleleAges, SharedSegments
from csdtools.inference.csd.decoding import Posterior
from csdtools.inference.importance_sampling import Estimates
from csdtools.methods.demography.populations import PopulationHistory
from csdtools.model.demes import Demes

__all__ = [
    "AbsorptionTimes",
    "AlleleAges",
    "ChromosomeMaps",
    "CoalescenceTimes",
    "Demes",
    "Estimates",
    "Genealogy",
    "Hotspots",
    "Imputation",
    "LocalAncestry",
    "LocalTrees",
    "Loci",
    "MigrationRates",
    "Model",
    "Panel",
    "PhasedVariants",
    "PopulationHistory",
    "PopulationSizes",
    "Posterior",
    "RecombinationMap",
    "SharedSegments",
    "TimeScan",
    "TooLargeError",
    "TreeSequences",
    "Variants",
    "YoungSegments",
    "ancestry",
    "demography",
    "importance",
    "impute",
    "likelihood",
    "migration",
    "phase",
    "read_alignments",
    "read_map",
    "read_vcf",
    "recombination_map",
    "tmrca",
    "trees",
]
