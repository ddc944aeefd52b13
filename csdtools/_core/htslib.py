"""The compiled modules that use htslib. They link to the copy inside pysam, which has to be loaded first."""

import pysam  # noqa: F401

from . import vcf_editing, vcf_input, vcf_output, vcf_swapping

__all__ = ["vcf_editing", "vcf_input", "vcf_output", "vcf_swapping"]
