"""Rates of migration between demes."""
