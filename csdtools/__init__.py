"""Phasing, imputation, recombination maps and likelihoods with conditional sampling distributions."""

__version__ = "0.3.0"
