"""Conditional sampling probabilities, and the likelihoods that are built from them."""
