"""The Python API, on numpy arrays. docs/python.md has examples.

Haplotypes are [site, haplotype] and genotypes [site, sample, 2], as in tskit and scikit-allel. Alleles are numbered
from zero, and -1 is missing. Bad arguments raise ValueError, and an input that is too large for its method
TooLargeError.
"""

from ..errors import TooLargeError
from ..likelihood.decoding import Posterior
from ..model.demes import Demes
from ..sampling import Estimates
from .genotypes import impute, phase
from .likelihoods import Panel, likelihood
from .sampled import Genealogy, importance
from .settings import Loci, Model

__all__ = [
    "Demes",
    "Estimates",
    "Genealogy",
    "Loci",
    "Model",
    "Panel",
    "Posterior",
    "TooLargeError",
    "importance",
    "impute",
    "likelihood",
    "phase",
]
