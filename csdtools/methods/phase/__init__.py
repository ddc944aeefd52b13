"""Phasing, with or without a reference panel."""
