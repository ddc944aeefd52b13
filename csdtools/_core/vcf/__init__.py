"""Kernels that read and write records through htslib."""

# The kernels link to the htslib inside pysam, so that has to be loaded first.
import pysam  # noqa: F401
