"""Imputation: arrays in, arrays out."""
