"""Imputation from genotype likelihoods, for samples that were read too shallowly to be called."""
