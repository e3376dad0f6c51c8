"""Lays cells out as a matrix, on all cores, holding only the ids and a chunk a core in memory."""

import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from streamppm.accumulators.numbering import Numbering
from streamppm.errors import InputError
from streamppm.training.kernels import scatter_cells
from streamppm.training.matrix import Chunk, Matrix, Placed, SparseRows, mapped_array
from streamppm.training.workers import Workers
from streamppm_native.arrays import Ints

CellsByKey = tuple[Ints, Ints]  # a side's keys, ascending, and the number of cells of each


def lay_out(
    chunks: Sequence[Callable[[], tuple[Any, ...]]],
    sides: Sequence[CellsByKey],
    log1p: bool,
    workers: Workers,
    temp_dir: str | None = None,
    release_chunks: Callable[[], object] = lambda: None,
) -> Matrix:
    def fits_float32(read: Callable[[], Chunk]) -> bool:
        with np.errstate(over="ignore"):
            return np.array_equal((values := read()[2]).astype(np.float32), values)

    def by_item(read: Callable[[], Chunk]) -> Placed:
        user, item, value = read()[:3]
        value = np.log1p(value) if log1p else np.ascontiguousarray(value, np.float64)
        return item_rows.numbers(item), user_rows.numbers(user), value

    def transposed(rows: SparseRows, span: slice) -> Placed:
        row, column, value = rows.cells(span)
        return column, row, value

    narrow = not log1p and all(workers.map(fits_float32, chunks))
    users, items = (_empty_rows(*side, narrow, temp_dir) for side in sides)
    user_rows, item_rows = Numbering(), Numbering()
    user_rows.add(users.keys)
    item_rows.add(items.keys)
    _fill(items, [partial(by_item, read) for read in chunks], workers)
    release_chunks()  # else the system would spend the next steps writing them to disk
    # Transposing twice sorts every row, so that results do not depend on the order of the log.
    for source, target in ((items, users), (users, items)):
        _fill(target, [partial(transposed, source, span) for span in source.spans()], workers)
    return Matrix(users, items)


def matrix_of(cells: Chunk, log1p: bool, workers: Workers, temp_dir: str | None = None) -> Matrix:
    """Of cells that are in memory."""
    sides = [np.unique(keys, return_counts=True) for keys in cells[:2]]
    return lay_out([lambda: cells], sides, log1p, workers, temp_dir)


def _empty_rows(keys: Ints, counts: Ints, narrow: bool, temp_dir: str | None) -> SparseRows:
    if temp_dir is None or "://" in temp_dir:  # only a local file can be mapped
        temp_dir = tempfile.gettempdir()
    starts = np.concatenate([[0], np.cumsum(counts)])
    try:
        columns = mapped_array(int(starts[-1]), np.int32, temp_dir)
        values = mapped_array(len(columns), np.float32 if narrow else np.float64, temp_dir)
    except OSError as error:
        raise InputError(
            f"The cells cannot be laid out in {temp_dir}: {error.strerror or error}. "
            "Give a --temp-dir that may be written and has room."
        ) from None
    return SparseRows(keys, starts, columns, values)


def _fill(target: SparseRows, chunks: Sequence[Callable[[], Placed]], workers: Workers) -> None:
    """Each thread owns some rows and takes the chunks in order, so their number changes nothing."""
    cursors = target.starts[:-1].copy()

    def scatter(loaded: list[Placed], rows: slice) -> None:
        for cells in loaded:
            scatter_cells(*cells, rows.start, rows.stop, cursors, target.columns, target.values)

    owned = target.spans(workers.threads, most_cells=sys.maxsize)
    for first in range(0, len(chunks), workers.threads):
        loaded = workers.map(lambda load: load(), chunks[first : first + workers.threads])
        workers.map(partial(scatter, loaded), owned)
