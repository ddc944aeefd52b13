"""Coalescence times along the genome."""
