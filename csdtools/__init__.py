"""Phasing, imputation and population genetics with conditional sampling distributions."""

__version__ = "0.4.0"
