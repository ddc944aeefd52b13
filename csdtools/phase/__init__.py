"""Phasing: arrays in, arrays out."""
