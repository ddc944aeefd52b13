"""The hidden Markov model for the coalescence time of a pair of haplotypes."""
