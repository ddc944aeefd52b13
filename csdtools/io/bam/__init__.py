"""Reads, from BAM and CRAM files."""
