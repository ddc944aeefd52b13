"""The Python API, on numpy arrays. docs/python.md has examples.

Haplotypes are [site, haplotype] and genotypes [site, sample, 2], as in tskit and scikit-allel. Alleles are numbered
from zero, and -1 is missing. Bad arguments raise ValueError, and an input that is too large for its method
TooLargeError.
"""

from csdtools.api.imputation import impute
from csdtools.api.likelihoods import Panel, likelihood
from csdtools.api.phasing import phase
from csdtools.api.readers import ChromosomeMaps, read_map, read_vcf
from csdtools.api.sampled import Genealogy, importance
from csdtools.api.settings import Loci, Model
from csdtools.api.variants import Variants
from csdtools.base.errors import TooLargeError
from csdtools.inference.csd.decoding import Posterior
from csdtools.inference.importance_sampling import Estimates
from csdtools.model.demes import Demes

__all__ = [
    "ChromosomeMaps",
    "Demes",
    "Estimates",
    "Genealogy",
    "Loci",
    "Model",
    "Panel",
    "Posterior",
    "TooLargeError",
    "Variants",
    "importance",
    "impute",
    "likelihood",
    "phase",
    "read_map",
    "read_vcf",
]
