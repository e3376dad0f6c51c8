"""What every connector gives: a header, and Arrow batches of the columns asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from streamppm_connectors.schema.columns import Header
from streamppm_connectors.schema.names import is_placeholder

BATCH_ROWS = 1 << 18  # twice as many are a little quicker, and cost 40 MB a thread


class Bookmark(NamedTuple):
    """How far a text file has been read, in its decompressed and decoded bytes."""

    offset: int = 0
    lines: int = 0
    mid_line: bool = False  # the last row that was counted had no line end
    waiting: bool = False  # a row with no line end was left for later


@dataclass
class Batch:
    columns: list[pa.Array]
    place: Callable[[int], str]  # names a row for a message
    done: float  # the share of the part that has been read
    malformed: int = 0  # rows left out, under --bad-rows skip


@dataclass
class Table:
    name: str
    header: Header
    batches: Callable[[Sequence[int]], Iterator[Batch]]
    shape: tuple[int, int] | None = None
    doubt_points: bool = False  # 1.234 may be a thousand and more
    folder_columns: Mapping[str, str | None] = field(default_factory=dict)
    bookmark: Callable[[], Bookmark] | None = None


def header_of(schema: pa.Schema, first_rows: Callable[[], pa.RecordBatch | None]) -> Header:
    names = schema.names
    temporal = frozenset(n for n, kind in enumerate(schema.types) if pa.types.is_temporal(kind))
    batch = first_rows() if all(is_placeholder(name) for name in names) else None
    columns = [] if batch is None else [column.to_pylist() for column in batch[:100].columns]
    return Header(names, [list(map(str, row)) for row in zip(*columns, strict=True)], temporal)


def row_namer(name: str, rows_before: int) -> Callable[[int], str]:
    return lambda row: f"{name}, row {rows_before + row + 1}"
