"""Genotype imputation with sequentially Markov conditional sampling distributions."""

__version__ = "0.2.0"
