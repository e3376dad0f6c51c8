"""The one data layout of all trainers: memory-mapped sparse rows, by user and by item."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamppm.training.arrays import Floats, Integers, Positions, mapped_array
from streamppm.training.kernels import scatter_cells

_BLOCK_CELLS = 1 << 20

Chunk = tuple[Integers, Integers, Floats]
"""User keys, item keys and values of some cells."""


class Block(NamedTuple):
    """Consecutive rows in the form that kernels take; `starts` counts from the block's start."""

    starts: Integers
    columns: Positions
    values: Floats


@dataclass(frozen=True)
class Rows:
    """Compressed sparse rows. Row r has key `keys[r]`; keys and each row's columns ascend."""

    keys: Integers
    starts: Integers
    columns: Positions
    values: NDArray[Any]

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def counts(self) -> Integers:
        return np.diff(self.starts)

    def spans(self, at_least: int = 1) -> list[slice]:
        """Cut the rows into runs of similar cost, each small enough to copy into memory."""
        cost = self.starts + 8 * np.arange(len(self.starts))  # an empty row is not free
        pieces = max(at_least, int(cost[-1]) // _BLOCK_CELLS + 1)
        edges = np.unique(np.searchsorted(cost, np.linspace(0, cost[-1], pieces + 1)))
        return [slice(first, last) for first, last in pairwise(edges.tolist())]

    def block(self, span: slice) -> Block:
        starts = self.starts[span.start : span.stop + 1]
        cells = slice(starts[0], starts[-1])
        values = self.values[cells].astype(np.float64, copy=False)
        return Block(starts - starts[0], self.columns[cells], values)

    def cells(self) -> Iterator[tuple[Positions, Positions, Floats]]:
        """Row positions, column positions and values, a block at a time."""
        for span in self.spans():
            starts, columns, values = self.block(span)
            rows = np.arange(span.start, span.stop, dtype=np.int32)
            yield np.repeat(rows, np.diff(starts)), columns, values


@dataclass(frozen=True)
class Matrix:
    """The same cells twice over, so that either side's rows can be read in order."""

    users: Rows
    items: Rows

    @property
    def size(self) -> int:
        return len(self.users.columns)


def locate(sorted_keys: Integers, keys: Integers) -> Integers:
    """Each key's position, or −1 if it is not there."""
    positions = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[positions] == keys, positions, -1)


def build_matrix(
    chunks: Callable[[], Iterable[Chunk]], temp_dir: str | Path | None = None
) -> Matrix:
    """Lay out cells in two passes over `chunks()`, holding one chunk and the ids in memory."""
    user_tally, item_tally = _Tally(), _Tally()
    fits_float32 = True
    for user_keys, item_keys, values in chunks():
        user_tally.add(user_keys)
        item_tally.add(item_keys)
        with np.errstate(over="ignore"):
            fits_float32 = fits_float32 and np.array_equal(values.astype(np.float32), values)
    dtype = np.float32 if fits_float32 else np.float64
    users, items = (tally.empty_rows(dtype, temp_dir) for tally in (user_tally, item_tally))
    _fill(
        users,
        (
            (_positions(users.keys, user_keys), _positions(items.keys, item_keys), values)
            for user_keys, item_keys, values in chunks()
        ),
    )
    # Transposing twice sorts every row, so that results do not depend on the order of the log.
    for source, target in ((users, items), (items, users)):
        _fill(target, ((columns, rows, values) for rows, columns, values in source.cells()))
    return Matrix(users, items)


def _fill(target: Rows, cells: Iterable[tuple[Positions, Positions, Floats]]) -> None:
    cursors = target.starts[:-1].copy()
    for rows, columns, values in cells:
        stored = values.astype(target.values.dtype)
        scatter_cells(rows, columns, stored, cursors, target.columns, target.values)


def _positions(sorted_keys: Integers, keys: Integers) -> Positions:
    # Searching for each distinct key once is several times faster than for every cell.
    encoded = pc.dictionary_encode(pa.array(keys))
    distinct = np.searchsorted(sorted_keys, encoded.dictionary.to_numpy()).astype(np.int32)
    positions: Positions = distinct[encoded.indices.to_numpy()]
    return positions


class _Tally:
    """The number of cells of each key."""

    def __init__(self) -> None:
        self._keys = [np.empty(0, np.int64)]
        self._counts = [np.empty(0, np.int64)]

    def add(self, keys: Integers) -> None:
        distinct, counts = np.unique(keys, return_counts=True)
        self._keys.append(distinct)
        self._counts.append(counts)
        if sum(map(len, self._keys)) > 4 * len(self._keys[0]):
            self._compact()

    def _compact(self) -> None:
        keys, inverse = np.unique(np.concatenate(self._keys), return_inverse=True)
        counts = np.bincount(inverse, np.concatenate(self._counts)).astype(np.int64)
        self._keys, self._counts = [keys], [counts]

    def empty_rows(self, dtype: type[np.floating[Any]], temp_dir: str | Path | None) -> Rows:
        self._compact()
        starts = np.concatenate([[0], np.cumsum(self._counts[0])])
        size = int(starts[-1])
        columns, values = (
            mapped_array(size, np.int32, temp_dir),
            mapped_array(size, dtype, temp_dir),
        )
        return Rows(self._keys[0], starts, columns, values)
