"""Kernels for full likelihoods, by recursion and by importance sampling."""

from functools import partial

from csdtools._core.simd.dispatch import fastest_build

__getattr__ = partial(fastest_build, __name__)
