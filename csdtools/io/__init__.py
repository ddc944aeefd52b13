"""Readers and writers. This is the only package that opens users' files."""
