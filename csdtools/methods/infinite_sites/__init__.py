"""Likelihoods under infinite sites, for a locus that does not recombine."""
