"""Recombination maps from the linkage among haplotypes."""
