"""Which builds of the kernels this processor can run."""

from csdtools._core.simd.machine cimport has_avx2, has_avx512


def instruction_sets():
    """Their names, fastest first."""
    return ["avx512"] * has_avx512() + ["avx2"] * has_avx2() + ["baseline"]
