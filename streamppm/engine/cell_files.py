"""Combined cells in Parquet, a row group for each range of pair hashes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamppm.accumulators.cells import Cells
from streamppm.engine.scratch import Scratch
from streamppm.errors import StateError
from streamppm_connectors.errors import first_line
from streamppm_connectors.values.arrays import numbers_of, to_arrow

EXTRA_COLUMN = {"sum": [], "mean": ["rows"], "last": ["time"]}


@dataclass(frozen=True)
class CellFile:
    """Row group g holds the places from `low + g * step` up to the next group's."""

    name: str
    low: int
    step: int
    groups: int
    cells: int


@dataclass(frozen=True)
class Run:
    """Files that hold each pair at most once."""

    folder: Scratch
    files: list[CellFile]

    @property
    def rows(self) -> int:
        return sum(file.cells for file in self.files)

    def copied_to(self, folder: Scratch) -> Run:
        for file in self.files:
            self.folder.copy_to(folder, file.name)
        return Run(folder, self.files)

    def reader(self, stack: ExitStack) -> Callable[[int, int], Iterator[Cells]]:
        @cache
        def opened(name: str) -> pq.ParquetFile:
            local = self.folder.filesystem is None
            source = (
                pa.OSFile(f"{self.folder.folder}/{name}") if local else self.folder.open(name, "rb")
            )
            return pq.ParquetFile(
                stack.enter_context(source), pre_buffer=False, page_checksum_verification=True
            )

        def group_of(file: CellFile, group: int) -> Cells:
            try:
                table = opened(file.name).read_row_group(group, use_threads=False)
                if (
                    not len(table)
                    or len(table) != opened(file.name).metadata.row_group(group).num_rows
                ):
                    raise OSError("a row group is incomplete")
            except (OSError, IndexError, pa.ArrowException) as error:
                raise StateError(
                    f"{self.folder.folder}/{file.name} is damaged: {first_line(error)}. "
                    "Restore the state from a copy, or build it again."
                ) from None
            columns = [numbers_of(column.combine_chunks()) for column in table.columns]
            return Cells(*[*columns, np.empty(0, np.int64)][:4])

        def read(low: int, high: int) -> Iterator[Cells]:
            for file in self.files:
                first, stop = (low - file.low) // file.step, -((file.low - high) // file.step)
                for group in range(max(first, 0), min(stop, file.groups)):
                    if opened(file.name).metadata.row_group(group).num_rows:
                        yield group_of(file, group)

        return read


class CellWriter:
    def __init__(self, folder: Scratch, policy: str, low: int, step: int, stack: ExitStack) -> None:
        names = ["user", "item", "value", *EXTRA_COLUMN[policy]]
        kinds = [pa.int64(), pa.int64(), pa.float64(), pa.int64()]
        self._schema = pa.schema(
            pa.field(name, kind, nullable=False) for name, kind in zip(names, kinds, strict=False)
        )
        self.file = CellFile(folder.new_name("cells", ".parquet"), low, step, 0, 0)
        # Every update reads these files, so they are plain: decoding would cost more than reading.
        writer = pq.ParquetWriter(
            stack.enter_context(folder.open(self.file.name, "wb")),
            self._schema,
            compression="none",
            use_dictionary=False,
            write_statistics=False,
            write_page_checksum=True,
            max_rows_per_page=1 << 17,
        )
        self._writer = stack.enter_context(writer)

    def write(self, cells: Cells) -> None:
        columns = [to_arrow(column) for column in cells[: len(self._schema)]]
        table, file = pa.Table.from_arrays(columns, schema=self._schema), self.file
        self._writer.write_table(table, row_group_size=max(len(table), 1))
        self.file = CellFile(
            file.name, file.low, file.step, file.groups + 1, file.cells + len(table)
        )
