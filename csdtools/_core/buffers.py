"""Working memory for the kernels."""

import numpy as np

from ..arrays import Float32


def aligned(shape: int | tuple[int, ...]) -> Float32:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    spare = np.empty(size + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size].reshape(shape)
