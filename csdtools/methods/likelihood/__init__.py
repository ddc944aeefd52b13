"""Likelihoods of a sample over a grid of rates."""
