"""Effective sizes through time."""
