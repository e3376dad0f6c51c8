"""The fourth crossed moment: products over the corners of two users' cells for two items.

Noise adds nothing to it, since it differs at every corner. K equal factors that carry a variance V
give V²/K. So it tells factors from noise, which the variance cannot.
"""

import math

import numpy as np

from streamppm.accumulators.hashes import id_hashes
from streamppm_native.arrays import Floats, Ints
from streamppm_native.kernels import kernel, u64

MOST_PRODUCTS = 4 * 10**7  # past it, a sample of the rows is taken


class Rectangles:
    """Those of some cells. Cells that repeat a pair are passed over."""

    def __init__(self, users: Ints, items: Ints) -> None:
        """Ids count from 0."""
        rows, columns = sorted((users, items), key=_pairs, reverse=True)
        share = min(math.sqrt(MOST_PRODUCTS / max(_pairs(columns), 1)), 1)
        cells = np.flatnonzero(id_hashes(rows) / 2**64 <= share)
        pairs = rows[cells] * (columns.max() + 1) + columns[cells]
        order = np.argsort(pairs)
        is_new = np.diff(pairs[order], prepend=-1, append=-1) != 0
        self._cells = cells[order[is_new[:-1] & is_new[1:]]]
        self._rows, self._columns = rows[self._cells], columns[self._cells]
        self._starts = np.cumsum(np.bincount(self._columns + 1, minlength=1))
        # So that an id counts as its cells do, and not as their square.
        sizes = (np.bincount(side) for side in (rows, columns))
        by_row, by_column = ((each + each.mean()) ** -0.5 for each in sizes)
        self._weights = by_row[self._rows] * by_column[self._columns]

    def total(self, values: Floats) -> float:
        """The weighted sum of the products. Divide it by that of ones for their mean."""
        return _total(self._rows, self._columns, self._starts, values[self._cells] * self._weights)


def _pairs(ids: Ints) -> float:
    return float(np.square(np.bincount(ids), dtype=np.float64).sum()) / 2


@kernel
def _total(rows: Ints, columns: Ints, starts: Ints, values: Floats) -> float:
    """Rows ascend. Each meets the earlier rows that are filed under its columns, then joins them.
    The products of two columns that two rows share are their inner product's square, less the
    squares of its terms."""
    ends, filed_rows, filed = starts.copy(), np.empty_like(rows), np.empty_like(values)
    inner = np.zeros(rows[-1] + 1 if len(rows) else 0)
    total, first = 0.0, 0
    for cell in range(len(rows)):
        column = columns[cell]
        for other in range(u64(starts[column]), u64(ends[column])):
            row, term = u64(filed_rows[other]), values[cell] * filed[other]
            total += term * inner[row]
            inner[row] += term
        filed_rows[ends[column]], filed[ends[column]] = rows[cell], values[cell]
        ends[column] += 1
        if cell + 1 == len(rows) or rows[cell + 1] != rows[cell]:
            for column in columns[first : cell + 1]:
                for other in range(u64(starts[column]), u64(ends[column])):
                    inner[u64(filed_rows[other])] = 0
            first = cell + 1
    return total
