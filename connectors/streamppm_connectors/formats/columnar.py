"""Parquet by row group, and Arrow IPC by batch: only the columns asked for are decoded."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from streamppm_connectors.errors import InputError, quoted
from streamppm_connectors.formats.files import Stretch
from streamppm_connectors.formats.table import BATCH_ROWS, Batch, Table, header_of, row_namer


def parquet_table(stretch: Stretch, source: Any) -> Table:
    name = stretch.file.name
    # A read buffer keeps memory apart from the size of a row group.
    file = pq.ParquetFile(
        source, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True
    )
    header = header_of(file.schema_arrow, lambda: next(file.iter_batches(100), None))

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        metadata = file.metadata
        sizes = [metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)]
        firsts = list(accumulate(sizes, initial=0))
        groups = [
            group
            for group, size in enumerate(sizes)
            if size and stretch.holds(2 * firsts[group] + size, of=2 * firsts[-1])
        ]
        names = [header.names[index] for index in wanted]
        for repeated in (column for column in names if header.names.count(column) > 1):
            raise InputError(f"{name} has two columns named {quoted(repeated)}. Rename one.")
        total, read = sum(sizes[group] for group in groups), 0
        for group in groups:
            for batch in file.iter_batches(BATCH_ROWS, [group], names, use_threads=False):
                place = row_namer(name, firsts[groups[0]] + read)
                read += batch.num_rows
                yield Batch([_stored(batch[column]) for column in names], place, read / total)
        if read != total:
            raise pa.ArrowInvalid(f"{read:,} rows were found where it declares {total:,}")

    return Table(name, header, batches)


def ipc_table(stretch: Stretch, source: Any) -> Table:
    file = pa.ipc.open_file(source)
    count = file.num_record_batches
    mine = [n for n in range(count) if stretch.holds(2 * n + 1, of=2 * count)]

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        options = pa.ipc.IpcReadOptions(included_fields=list(wanted), use_threads=False)
        chosen = pa.ipc.open_file(source, options=options)
        for step, number in enumerate(mine, 1):
            name = f"{stretch.file.name}, batch {number + 1}"
            batch = chosen.get_batch(number)
            batch.validate(full=True)
            for piece in _pieces(name, [batch], range(len(wanted)), 0):
                piece.done = step / len(mine)
                yield piece

    header = header_of(file.schema, lambda: file.get_batch(0) if count else None)
    return Table(stretch.file.name, header, batches)


def arrow_table(
    name: str,
    schema: pa.Schema,
    source: Iterable[pa.RecordBatch],
    rows: int = 0,
    rows_before: int = 0,
) -> Table:
    """Batches that are read once, in order. `rows` is their total, where that is known."""
    rest = iter(source)
    peeked: list[pa.RecordBatch] = []

    def first_rows() -> pa.RecordBatch | None:
        peeked.extend(batch for batch in [next(rest, None)] if batch is not None)
        return peeked[0] if peeked else None

    header = header_of(schema, first_rows)
    return Table(
        name, header, lambda wanted: _pieces(name, chain(peeked, rest), wanted, rows, rows_before)
    )


def _pieces(
    name: str,
    source: Iterable[pa.RecordBatch],
    wanted: Sequence[int],
    rows: int,
    rows_before: int = 0,
) -> Iterator[Batch]:
    read = 0
    for batch in source:
        for start in range(0, batch.num_rows, BATCH_ROWS):
            columns = [_stored(batch.column(n).slice(start, BATCH_ROWS)) for n in wanted]
            place = row_namer(name, rows_before + read)
            read += len(columns[0])
            yield Batch(columns, place, read / rows if rows else 0)


def _stored(column: pa.Array) -> pa.Array:
    """The column in a type that Arrow's compute functions all take."""
    if isinstance(column, pa.ExtensionArray):
        return column.storage
    if isinstance(column, pa.StringViewArray | pa.BinaryViewArray):
        return column.cast(pa.large_binary())
    if isinstance(column, pa.DictionaryArray) and "view" in str(column.type.value_type):
        return pa.DictionaryArray.from_arrays(column.indices, _stored(column.dictionary))
    return column
