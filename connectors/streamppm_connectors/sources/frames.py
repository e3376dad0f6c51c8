"""Frames and Arrow streams as parts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import pyarrow as pa

from streamppm_connectors.errors import InputError, first_line
from streamppm_connectors.formats.columnar import arrow_table
from streamppm_connectors.formats.layouts import laid_out
from streamppm_connectors.formats.table import (
    Batch,
    Table,
    batch_rows,
    for_compute,
    header_of,
    row_namer,
)
from streamppm_connectors.options import Reading, Selection
from streamppm_connectors.schema.header import SAMPLE_ROWS, Header
from streamppm_connectors.sources.part import Part
from streamppm_native.arrays import from_python

ROW_BYTES = 12


@dataclass(frozen=True)
class FramePart(Part):
    """Rows of an Arrow table or a pandas frame."""

    frame: Any
    name: str
    rows_before: int = 0
    first_rows: Any = None  # of the frame that it was cut from
    whole: str | None = None  # the name of the Dask DataFrame that it is a partition of

    @property
    def weight(self) -> int:
        return len(self.frame) * ROW_BYTES

    @property
    def origin(self) -> str:
        return self.whole or self.name

    @property
    def follows_a_cut(self) -> bool:
        return self.rows_before > 0

    def __getstate__(self) -> dict[str, Any]:
        return {name: _alone(value) for name, value in vars(self).items()}

    def split(self, weight: int) -> tuple[Part, Part]:
        cut = -(-weight // ROW_BYTES)
        rows = self.frame if isinstance(self.frame, pa.Table) else self.frame.iloc
        first_rows = rows[:SAMPLE_ROWS] if self.first_rows is None else self.first_rows
        first = replace(self, frame=rows[:cut], first_rows=first_rows)
        return first, replace(first, frame=rows[cut:], rows_before=self.rows_before + cut)

    @contextmanager
    def open(self, reading: Reading, selection: Selection) -> Iterator[Table]:
        table = self._table(self.frame, reading)
        if self.first_rows is not None:
            table.header = self._table(self.first_rows, reading).header
        yield laid_out(table, reading, selection, first_row=0)

    def _table(self, frame: Any, reading: Reading) -> Table:
        if isinstance(frame, pa.Table):
            batches = frame.to_batches()
            return arrow_table(self.name, frame.schema, batches, len(frame), self.rows_before)
        is_named = any(name is not None and name not in frame.columns for name in frame.index.names)
        if is_named or reading.layout == "wide":
            frame = _with_index(frame, is_named)
        return self._pandas_table(frame)

    def _pandas_table(self, frame: Any) -> Table:
        """Only the columns in use are converted, so the others may hold anything."""

        def batches(wanted: Sequence[int]) -> Iterator[Batch]:
            step = batch_rows(len(wanted))
            for start in range(0, len(frame), step):
                rows = frame.iloc[start : start + step]
                yield Batch(
                    [for_compute(from_python(rows.iloc[:, index])) for index in wanted],
                    row_namer(self.name, self.rows_before + start),
                    (start + len(rows)) / len(frame),
                )

        def first_entries(index: int) -> pa.Array:
            return from_python(frame.iloc[:SAMPLE_ROWS, index])

        kinds = (
            pa.null() if kind.kind in "biuf" else from_python(frame.iloc[:100, index]).type
            for index, kind in enumerate(frame.dtypes)
        )
        schema = pa.schema(zip(map(str, frame.columns), kinds, strict=True))
        return Table(self.name, header_of(schema, first_entries), batches)


def _with_index(frame: Any, is_named: bool) -> Any:
    """A frame's index names its rows, unless it only counts them and a column does."""
    is_count = type(frame.index).__name__ == "RangeIndex" and frame.index.start == 0
    if is_count and not is_named:
        return frame
    return frame.reset_index(allow_duplicates=True)


def _alone(value: Any) -> Any:
    """A slice of an Arrow table would travel to a worker with all the table's buffers."""
    if not isinstance(value, pa.Table):
        return value
    with pa.ipc.new_stream(packed := pa.BufferOutputStream(), value.schema) as out:
        out.write_table(value)
    return pa.ipc.open_stream(packed.getvalue()).read_all()


class StreamPart(Part):
    """An Arrow stream. It can be read once, and only in this process."""

    weight = 0
    stays_local = True

    def __init__(self, reader: pa.RecordBatchReader, name: str) -> None:
        self._table = arrow_table(name, reader.schema, reader)

    @property
    def origin(self) -> str:
        return self._table.name

    @contextmanager
    def open(self, reading: Reading, selection: Selection) -> Iterator[Table]:
        try:
            yield laid_out(replace(self._table, learned={}), reading, selection, first_row=0)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"Reading {self.origin} failed: {first_line(error)}.") from error


@dataclass(frozen=True)
class DaskPart(Part):
    """One partition of a Dask DataFrame, which the graph computes and reads as a FramePart."""

    partition: Any  # delayed
    name: str
    number: int
    meta: Any
    weight = 1 << 26

    @property
    def origin(self) -> str:
        return self.name

    def detached(self) -> tuple[Part, Any]:
        return replace(self, partition=None), self.partition

    def attached(self, computed: Iterator[Any]) -> Part:
        return FramePart(next(computed), f"partition {self.number} of {self.name}", whole=self.name)

    @contextmanager
    def open(self, reading: Reading, selection: Selection) -> Iterator[Table]:
        """For its header. The partition is computed only if its entries must be looked at."""

        @cache
        def computed() -> Header:
            with self.attached(iter([self.partition.compute()])).open(reading, selection) as table:
                return table.header

        with self.attached(iter([self.meta])).open(Reading(), selection) as table:
            header = replace(table.header, first_entries=lambda n: computed().first_entries(n))
            yield replace(table, header=computed() if reading.has_user_rows else header)
