"""Rates of migration, and local ancestry."""
