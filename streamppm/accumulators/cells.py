"""Combines the rows of each (user, item) pair into one cell."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.pairs import pair_hash
from streamppm_connectors.native import i64, inline, kernel, u64
from streamppm_connectors.values.arrays import Floats, Ints, frozen

SUM, MEAN, LAST = range(3)
POLICIES = {"sum": SUM, "mean": MEAN, "last": LAST}
HASH_RANGE = 1 << 20  # a pair's place in it is the top 20 bits of its hash


class Cells(NamedTuple):
    user: Ints
    item: Ints
    value: Floats  # under `mean`, the sum
    extra: Ints  # under `mean` the number of rows, under `last` the time; empty if not needed

    def each(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> Cells:
        return Cells(change(self.user), change(self.item), change(self.value), change(self.extra))


@inline
def place_of(user: Any, item: Any) -> Any:
    return i64(pair_hash(user, item) >> u64(44))


class CellTable:
    """The cells of one range of places at a time. Memory follows cells, not rows."""

    def __init__(self, policy: str) -> None:
        self._policy = POLICIES[policy]
        self._columns = Cells(*(np.empty(0, kind) for kind in ("i8", "i8", "f8", "i8")))
        self.restart(0, HASH_RANGE, 0)

    def restart(self, low: int, high: int, expected: int) -> None:
        self._low, self._high, self.size = low, high, 0
        self._make_index(expected)

    def _make_index(self, cells: int) -> None:
        self._index = np.zeros(1 << max(3 * cells, 1024).bit_length(), np.int32)
        _index_cells(self._index, self._columns, self.size)

    def add(self, rows: Cells, older: bool = False) -> None:
        """Rows come in the order of input. Cells that are `older` than all of them come last."""
        most = self.size + len(rows.user)
        if most > len(self._columns.user):
            self._columns = self._columns.each(lambda column: np.resize(column, most + most // 4))
        if not older and 2 * most > len(self._index):
            self._make_index(most)
        self.size = _fold(
            self._index,
            self._columns,
            self.size,
            rows.each(frozen),
            self._low,
            self._high,
            self._policy,
            older,
        )

    def cells(self) -> Cells:
        """A view, good until the next change."""
        user, item, value, extra = self._columns.each(lambda column: column[: self.size])
        return Cells(user, item, value, extra[:0] if self._policy == SUM else extra)

    def values(self) -> Floats:
        cells = self.cells()
        return cells.value / cells.extra if self._policy == MEAN else cells.value


@kernel
def _index_cells(index: NDArray[np.int32], cells: Cells, size: int) -> None:
    mask = u64(len(index) - 1)
    for cell in range(size):
        slot = pair_hash(cells.user[cell], cells.item[cell]) & mask
        while index[slot]:
            slot = (slot + u64(1)) & mask
        index[slot] = cell + 1


@kernel
def _fold(
    index: NDArray[np.int32],
    cells: Cells,
    size: int,
    rows: Cells,
    low: int,
    high: int,
    policy: int,
    older: bool,
) -> int:
    users, items, values, extras = cells
    row_users, row_items, row_values, row_extras = rows
    mask = u64(len(index) - 1)
    for row in range(len(row_users)):
        user, item = row_users[row], row_items[row]
        if not low <= place_of(user, item) < high:
            continue
        extra = row_extras[row] if len(row_extras) else 1
        slot = pair_hash(user, item) & mask
        cell = u64(index[slot] - 1)
        while index[slot] and (users[cell] != user or items[cell] != item):
            slot = (slot + u64(1)) & mask
            cell = u64(index[slot] - 1)
        if not index[slot]:
            cell = u64(size)
            users[cell], items[cell], values[cell], extras[cell] = (
                user,
                item,
                row_values[row],
                extra,
            )
            size += 1
            if not older:  # old cells differ from each other, so nothing will look for them
                index[slot] = size
        elif policy != LAST:
            values[cell] += row_values[row]
            extras[cell] += extra
        elif extra > extras[cell] or (extra == extras[cell] and not older):
            values[cell], extras[cell] = row_values[row], extra
    return size
