"""Matrices in memory as parts, with rows as users: sparse, dense, and AnnData's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from streamppm_connectors.errors import InputError, NeedsOption
from streamppm_connectors.formats.matrices import COLUMNS, ROWS_ARE_USERS, check_real, sparse_cells
from streamppm_connectors.formats.table import Batch, Table, batch_rows
from streamppm_connectors.options import Reading, Selection
from streamppm_connectors.schema.header import SAMPLE_ROWS, Header
from streamppm_connectors.schema.layout_evidence import WIDEST_UNNAMED, may_be_a_log
from streamppm_connectors.sources.frames import FramePart
from streamppm_connectors.sources.part import Part
from streamppm_connectors.values.absent import Absence
from streamppm_native.arrays import Floats, from_python, repeated, to_arrow

WIDEST_LOG = 4  # columns: user, item, value, time
Labels = Sequence[pa.Array | None]  # of the rows and the columns


@dataclass(frozen=True)
class SparsePart(FramePart):
    shape: tuple[int, int] = (0, 0)

    @contextmanager
    def open(self, reading: Reading, selection: Selection) -> Iterator[Table]:
        header, sizes = Header(COLUMNS, roles=ROWS_ARE_USERS), dict(enumerate(self.shape))
        yield replace(self._table(self.frame, reading), header=header, sizes=sizes)


@dataclass(frozen=True)
class DensePart(Part):
    """Read some rows at a time, so a mapped array need not fit in memory."""

    array: Any
    name: str
    labels: Labels | None  # with them, it is known to be users by items

    @property
    def weight(self) -> int:
        return int(self.array.size)

    @property
    def origin(self) -> str:
        return self.name

    @contextmanager
    def open(self, reading: Reading, selection: Selection) -> Iterator[Table]:
        rows, columns = self.array.shape
        if reading.layout == "cells" and not self.labels:
            frame = pa.table({f"column_{n + 1}": self.array[:, n] for n in range(columns)})
            with FramePart(frame, self.name).open(reading, selection) as table:
                yield table
            return
        check_real(self.array)
        first = self._rows(0, min(SAMPLE_ROWS, batch_rows(columns)))
        if reading.layout != "wide" and not self.labels and (reading.layout or _is_like_log(first)):
            raise NeedsOption(
                f"An array of {rows:,} x {columns:,} may not be users by items",
                "Give layout='wide' if it is, or layout='cells' if a row is one interaction",
            )
        absence = Absence(to_arrow(first.ravel()), selection.where, {})

        def batches(wanted: Sequence[int]) -> Iterator[Batch]:
            step = batch_rows(columns)
            for start in range(0, rows, step):
                block = self._rows(start, step)
                row, column = np.nonzero(absence.present(np.isnan(block), block == 0))
                cells = [*_ids((row + start, column), self.labels), to_arrow(block[row, column])]
                yield Batch(
                    [cells[n] for n in wanted], self._namer(row + start, column), start / rows
                )
            table.ambiguities.update(absence.ambiguities())

        header = Header(COLUMNS, roles=ROWS_ARE_USERS)
        yield (table := Table(self.name, header, batches, sizes={0: rows, 1: columns}))

    def _rows(self, start: int, count: int) -> Floats:
        block = np.ma.asarray(self.array[start : start + count]).astype(np.float64, copy=False)
        return np.asarray(np.ma.filled(block, np.nan))

    def _namer(self, rows: Any, columns: Any) -> Any:
        return lambda cell: f"{self.name}, at [{rows[cell]}, {columns[cell]}]"


def matrix_part(matrix: Any, name: str, indexes: Sequence[Any] = ()) -> Part:
    """`indexes` are pandas' for the rows and the columns. One with repeats names nothing."""
    labels = [from_python(index.to_series()) if index.is_unique else None for index in indexes]
    matrix = matrix.to_memory() if hasattr(matrix, "to_memory") else matrix
    if len(getattr(matrix, "shape", ())) != 2:
        raise InputError(f"{name.capitalize()} is not a log. A matrix must be users x items.")
    if not hasattr(matrix, "tocoo"):
        return DensePart(matrix, name, labels or None)
    cells = sparse_cells(matrix)
    if labels:
        ids = _ids([np.asarray(cells[role]) for role in ROWS_ARE_USERS], labels)
        cells = pa.Table.from_arrays([*ids, cells["value"]], COLUMNS)
    return SparsePart(cells, name, shape=matrix.shape)


def _is_like_log(rows: Floats) -> bool:
    width: int = rows.shape[1]
    if not WIDEST_LOG < width <= WIDEST_UNNAMED:
        return width <= WIDEST_LOG
    return may_be_a_log(Header([""] * width, lambda n: to_arrow(rows[:, n])).sample)


def _ids(positions: Sequence[Any], labels: Labels | None) -> list[pa.Array]:
    pairs = zip(positions, labels or (None, None), strict=True)
    return [to_arrow(side) if names is None else repeated(names, side) for side, names in pairs]
