"""Composite likelihoods of samples from several demes."""
