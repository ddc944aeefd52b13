"""The kernel that phases one sample at a time. Each .pxd file holds one step, and samples.pyx joins them."""

from functools import partial

from csdtools._core.simd.dispatch import fastest_build

__getattr__ = partial(fastest_build, __name__)
