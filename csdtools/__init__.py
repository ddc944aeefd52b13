"""Phasing, imputation, recombination maps and likelihoods with sequentially Markov conditional sampling distributions."""

__version__ = "0.3.0"
