"""The counting sort by which rows are filed: by segment, by day, or by the hash of their pair."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm_native.arrays import Ints
from streamppm_native.kernels import kernel, u64

Columns = tuple[NDArray[Any], ...]  # user, item and value


@kernel
def file_rows(
    columns: Columns,
    extras: Ints,
    bins: NDArray[Any],
    count: int,
    filed: Columns,
    filed_extras: Ints,
) -> NDArray[np.int32]:
    """Copies the rows in the order of their bins. Returns where each starts, and the last one ends.

    It is stable, since `last` goes by the order of input. A negative bin drops the row.
    """
    (user, item, value), (users, items, values) = columns, filed
    starts = np.zeros(count + 1, np.int32)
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
        users[to], items[to], values[to] = user[row], item[row], value[row]
        for extra in range(len(filed_extras)):
            filed_extras[extra, to] = extras[extra, row]
    return starts
