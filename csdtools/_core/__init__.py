"""The compiled code: one job per module, each without the GIL."""
