"""Working memory for the kernels."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def aligned(shape: int | tuple[int, ...], kind: DTypeLike = np.float32) -> NDArray[Any]:
    """Make an empty array that starts on a cache line, so that no vector straddles two."""
    size = (prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(kind).itemsize
    spare = np.empty(size + 64, np.uint8)
    start = -spare.ctypes.data % 64
    return spare[start : start + size].view(kind).reshape(shape)
