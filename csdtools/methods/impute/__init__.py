"""Imputation from a reference panel."""
