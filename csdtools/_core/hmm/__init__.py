"""Kernels of the hidden Markov models."""

from functools import partial

from csdtools._core.simd.dispatch import fastest_build

__getattr__ = partial(fastest_build, __name__)
