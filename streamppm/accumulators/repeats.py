"""Combines the rows of each (user, item) pair into one cell."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.hashes import pair_hash
from streamppm.accumulators.scope import Scope
from streamppm_connectors.cells import Cells, Segments
from streamppm_native.arrays import Floats, Ints, Mask, frozen
from streamppm_native.kernels import LOOKAHEAD, i64, inline, kernel, prefetch, u64

HASH_RANGE = 1 << 20  # cells are filed by a prefix of their pair's hash: its top 20 bits
NO_TIME = 1  # under `last`, every row of a log without times has this one
CACHED_SLOTS = 1 << 19
NOT_KEPT = np.empty(0, np.int64)


class CellColumns(NamedTuple):
    """Cells that may still take more rows."""

    user: Ints
    item: Ints
    value: Floats  # under `mean`, the sum
    rows: Ints = NOT_KEPT  # how many went into the cell
    time: Ints = NOT_KEPT  # of the latest of them
    segment: Ints = NOT_KEPT  # if each segment has cells of its own

    @classmethod
    def empty(cls) -> CellColumns:
        return cls(NOT_KEPT, NOT_KEPT, np.empty(0))

    def only(self, kept: Mask) -> CellColumns:
        return self.each(lambda column: column[kept] if len(column) else column)

    def each(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> CellColumns:
        return CellColumns._make(map(change, self))


Reader = Callable[[int, int], Iterator[CellColumns]]  # of the hash prefixes from low up to high


def columns_for(scope: Scope, with_rows: bool = False) -> list[str]:
    kept = {
        "rows": scope.repeats == "mean" or with_rows,
        "time": scope.repeats == "last" or scope.keeps_time,
        "segment": scope.by,
    }
    return ["user", "item", "value", *filter(kept.get, kept)]


def stored_columns(scope: Scope) -> list[str]:
    """A state knows each cell's rows, to take them out again. A sum of counted rows is that."""
    return columns_for(scope, with_rows=not (scope.counted and scope.repeats == "sum"))


@inline
def hash_prefix(user: Any, item: Any) -> Any:
    return i64(pair_hash(user, item) >> u64(44))


class CellTable:
    """The cells of one range of hash prefixes at a time. Memory follows cells, not rows."""

    def __init__(self, scope: Scope, names: list[str]) -> None:
        self._scope, self._kept = scope, names
        self._columns = CellColumns.empty()
        self.restart(0, HASH_RANGE, 0)

    def restart(self, low: int, high: int, expected: int) -> None:
        self._low, self._high, self.size = low, high, 0
        self._expected = expected
        self._make_index(expected)

    def _make_index(self, cells: int) -> None:
        self._index = np.zeros(1 << max(3 * cells, 1024).bit_length(), np.int32)
        _index_cells(self._index, self._columns, self.size)

    def add(self, new: CellColumns, older: bool = False) -> None:
        """Rows come in the order of input. Cells that are `older` than all of them come last."""
        most = self.size + len(new.user)
        if most > len(self._columns.user):
            room = max(most, self._expected) * 5 // 4  # what is never written takes no memory
            grown = (_grown(getattr(self._columns, name), room) for name in self._kept)
            self._columns = CellColumns(**dict(zip(self._kept, grown, strict=True)))
        if not older and 2 * most > len(self._index):
            self._make_index(most)
        how = (self._low, self._high, self._scope.repeats == "last", older)
        self.size = _fold(self._index, self._columns, self.size, new.each(frozen), *how)

    def columns(self) -> CellColumns:
        """A view, good until the next change."""
        return self._columns.each(lambda column: column[: self.size])

    def cells(self) -> Cells:
        user, item, value, rows, time, segment = self.columns()
        value = value / rows if self._scope.repeats == "mean" else value
        cells = Cells(user, item, value, time if self._scope.keeps_time else None)
        return cells._replace(segments=Segments.of(segment)) if self._scope.by else cells


def _grown(column: NDArray[Any], size: int) -> NDArray[Any]:
    grown = np.empty(size, column.dtype)
    grown[: len(column)] = column
    return grown


@kernel
def _index_cells(index: NDArray[np.int32], cells: CellColumns, size: int) -> None:
    mask = u64(len(index) - 1)
    for cell in range(size):
        segment = cells.segment[cell] if len(cells.segment) else 0
        slot = (pair_hash(cells.user[cell], cells.item[cell]) + u64(segment)) & mask
        while index[slot]:
            slot = (slot + u64(1)) & mask
        index[slot] = cell + 1


@kernel
def _fold(
    index: NDArray[np.int32],
    cells: CellColumns,
    size: int,
    new: CellColumns,
    low: int,
    high: int,
    latest_wins: bool,
    older: bool,
) -> int:
    users, items, values, rows, times, segments = cells
    new_users, new_items, new_values, new_rows, new_times, new_segments = new
    mask = u64(len(index) - 1)
    is_scattered = len(index) > CACHED_SLOTS and not len(segments)
    for row in range(len(new_users)):
        if is_scattered:
            ahead = u64(min(row + LOOKAHEAD, len(new_users) - 1))
            prefetch(index, pair_hash(new_users[ahead], new_items[ahead]) & mask)
        user, item, value = new_users[row], new_items[row], new_values[row]
        if not low <= hash_prefix(user, item) < high:
            continue
        time = new_times[row] if len(new_times) else NO_TIME
        segment = new_segments[row] if len(segments) else 0
        slot = (pair_hash(user, item) + u64(segment)) & mask
        cell = u64(index[slot] - 1)
        while index[slot] and (
            users[cell] != user
            or items[cell] != item
            or (len(segments) and segments[cell] != segment)
        ):
            slot = (slot + u64(1)) & mask
            cell = u64(index[slot] - 1)
        is_new = not index[slot]
        if is_new:
            cell, size = u64(size), size + 1
            users[cell], items[cell], values[cell] = user, item, value
            if len(segments):
                segments[cell] = segment
            if not older:  # old cells differ from each other, so nothing will look for them
                index[slot] = size
        elif not latest_wins:
            values[cell] += value
        elif time > times[cell] or (time == times[cell] and not older):
            values[cell] = value
        if len(rows):
            rows[cell] = (0 if is_new else rows[cell]) + (new_rows[row] if len(new_rows) else 1)
        if len(times):
            times[cell] = time if is_new else max(time, times[cell])
    return size
