"""Containers for sites, genotypes, haplotypes, intervals, maps and windows."""
