"""The counting sort by which rows are filed: by segment, by day, or by the hash of their pair."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm_native.arrays import Ints
from streamppm_native.kernels import kernel, u64

Column = NDArray[Any]


@kernel
def file_rows(
    user: Column, item: Column, value: Column, extras: Ints, bins: Column, count: int, filed: Ints
) -> NDArray[np.int32]:
    """Gives each row a line of `filed`, and returns where each bin starts, and the last one ends.

    It is stable, since `last` goes by the order of input. A negative bin drops the row.
    """
    starts, as_floats = np.zeros(count + 1, np.int32), filed.view(np.float64)
    for row in range(len(bins)):
        if bins[row] >= 0:
            starts[u64(bins[row]) + u64(1)] += 1
    for place in range(count):
        starts[place + 1] += starts[place]
    free = starts.copy()
    for row in range(len(bins)):
        if bins[row] < 0:
            continue
        to = u64(free[u64(bins[row])])
        free[u64(bins[row])] += 1
        filed[to, 0], filed[to, 1], as_floats[to, 2] = user[row], item[row], value[row]
        for extra in range(filed.shape[1] - 3):
            filed[to, 3 + extra] = extras[extra, row]
    return starts
