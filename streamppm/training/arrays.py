"""Array types, and arrays that live on disk."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Positions = NDArray[np.int32]


def mapped_array(size: int, dtype: DTypeLike, folder: str | Path | None = None) -> NDArray[Any]:
    """An array backed by a nameless file, which goes when the array does, even after a kill."""
    if size == 0:
        return np.empty(0, dtype)
    with tempfile.TemporaryFile(dir=folder) as file:
        # Claim the space now: a full disk under a mapped page is a crash, not an exception.
        zeros = bytes(1 << 20)
        for remaining in range(size * np.dtype(dtype).itemsize, 0, -len(zeros)):
            file.write(zeros[:remaining])
        file.flush()
        return np.asarray(np.memmap(file, dtype=dtype, mode="r+", shape=(size,)))
