"""Logs that are Python objects: frames, Arrow streams and sparse matrices."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from streamppm_connectors.errors import InputError, first_line
from streamppm_connectors.formats.columnar import arrow_table
from streamppm_connectors.formats.table import BATCH_ROWS, Batch, Table, header_of, row_namer
from streamppm_connectors.options import Reading, Selection
from streamppm_connectors.schema.columns import Header
from streamppm_connectors.sources.part import Part
from streamppm_connectors.values.arrays import from_python, to_arrow

ROW_BYTES = 12


@dataclass(frozen=True)
class FramePart(Part):
    """Rows of an Arrow table or a pandas frame."""

    frame: Any
    name: str = "the frame"
    rows_before: int = 0
    shape: tuple[int, int] | None = None

    @property
    def weight(self) -> int:
        return len(self.frame) * ROW_BYTES

    def __getstate__(self) -> dict[str, Any]:
        """A slice of an Arrow table would travel to a worker with all the table's buffers."""
        if not isinstance(self.frame, pa.Table):
            return vars(self)
        with pa.ipc.new_stream(packed := pa.BufferOutputStream(), self.frame.schema) as out:
            out.write_table(self.frame)
        return vars(self) | {"frame": pa.ipc.open_stream(packed.getvalue()).read_all()}

    def split(self, weight: int) -> tuple[Part, Part]:
        cut = -(-weight // ROW_BYTES)
        rows = self.frame if isinstance(self.frame, pa.Table) else self.frame.iloc
        rest = replace(self, frame=rows[cut:], rows_before=self.rows_before + cut)
        return replace(self, frame=rows[:cut]), rest

    @contextmanager
    def open(self, reading: Reading, selection: Selection) -> Iterator[Table]:
        if isinstance(self.frame, pa.Table):
            frame = self.frame
            table = arrow_table(
                self.name, frame.schema, frame.to_batches(), len(frame), self.rows_before
            )
            yield replace(table, shape=self.shape)
        else:
            yield self._pandas_table()

    def _pandas_table(self) -> Table:
        """Only the columns in use are converted, so the others may hold anything."""
        frame = self.frame
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)

        def batches(wanted: Sequence[int]) -> Iterator[Batch]:
            for start in range(0, len(frame), BATCH_ROWS):
                rows = frame.iloc[start : start + BATCH_ROWS]
                yield Batch(
                    [from_python(rows.iloc[:, index]) for index in wanted],
                    row_namer(self.name, self.rows_before + start),
                    (start + len(rows)) / len(frame),
                )

        names = [str(name) for name in frame.columns]
        first = [from_python(frame.iloc[:100, index]) for index in range(len(names))]
        batch = pa.RecordBatch.from_arrays(first, names)
        return Table(self.name, header_of(batch.schema, lambda: batch), batches)


class StreamPart(Part):
    """An Arrow stream. It can be read once, and only in this process."""

    weight = 0
    stays_local = True

    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self._table = arrow_table("the Arrow stream", reader.schema, reader)

    @contextmanager
    def open(self, reading: Reading, selection: Selection) -> Iterator[Table]:
        try:
            yield self._table
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"The Arrow stream failed: {first_line(error)}.") from error


@dataclass(frozen=True)
class DaskPart(Part):
    """One partition of a Dask DataFrame, which the graph computes and reads as a FramePart."""

    partition: Any  # delayed
    number: int
    meta: Any
    weight = 1 << 26

    def detached(self) -> tuple[Part, Any]:
        return replace(self, partition=None), self.partition

    def attached(self, computed: Iterator[Any]) -> Part:
        return FramePart(next(computed), f"partition {self.number} of the Dask DataFrame")

    @contextmanager
    def open(self, reading: Reading, selection: Selection) -> Iterator[Table]:
        with self.attached(iter([self.meta])).open(reading, selection) as table:
            yield replace(table, header=Header(table.header.names, (), table.header.temporal))


def parts_of(source: Any) -> list[Part]:
    if _is(source, "dask.dataframe", "DataFrame"):
        return [DaskPart(p, n, source._meta) for n, p in enumerate(source.to_delayed())]
    if _is(source, "pandas", "DataFrame") or isinstance(source, pa.Table):
        return [FramePart(source)]
    if _is(source, "polars", "DataFrame") or isinstance(source, pa.RecordBatch):
        return [FramePart(pa.table(source))]
    if _is(source, "polars", "LazyFrame"):
        schema = pa.table(source.clear().collect()).schema
        batches = (b for frame in source.collect_batches() for b in pa.table(frame).to_batches())
        return [StreamPart(pa.RecordBatchReader.from_batches(schema, batches))]
    if _is(source, "pyarrow.dataset", "Dataset"):
        return [StreamPart(source.scanner().to_reader())]
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(source):
        return [_from_sparse(source)]
    if hasattr(source, "__arrow_c_stream__") and not _is(source, "pandas", "Series"):
        return [StreamPart(pa.RecordBatchReader.from_stream(source))]
    raise InputError(
        f"A {type(source).__name__} is not a log. Give paths, a Polars, pandas, Arrow or Dask "
        "frame, an Arrow stream or a scipy.sparse matrix."
    )


def _is(source: Any, module: str, name: str) -> bool:
    """isinstance, without importing a library that the caller does not use."""
    return module in sys.modules and isinstance(source, getattr(sys.modules[module], name))


def _from_sparse(matrix: Any) -> FramePart:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError("A sparse matrix must be users x items, and hold real numbers.")
    cells = matrix.tocoo().astype("float64")
    if not getattr(matrix, "has_canonical_format", False):
        cells.sum_duplicates()  # as scipy itself reads them
    columns = [to_arrow(column) for column in (cells.row, cells.col, cells.data)]
    table = pa.Table.from_arrays(columns, ["user", "item", "value"])
    return FramePart(table, "the sparse matrix", shape=matrix.shape)
