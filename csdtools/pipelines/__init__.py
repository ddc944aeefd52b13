"""Whole jobs, from files to files: each joins the formats to a method."""
