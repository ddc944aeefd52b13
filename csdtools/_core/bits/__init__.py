"""Kernels over matrices of bits and alleles."""
