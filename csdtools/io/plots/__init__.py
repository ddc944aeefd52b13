"""Plots that the commands draw."""
