"""Cells in scratch files, filed in bins: by the hash of their pair, or by day (`days.py`).

Filing by pair, and not by user, keeps the bins even however skewed the users and items are. A row
is 8-byte words: user, item, value and the extras.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.repeats import HASH_RANGE, CellColumns, Reader, hash_prefix
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.sorting import file_rows
from streamppm.engine.chunks import Chunk, ChunkWriter, rows_of_bins
from streamppm.engine.scratch import SharedFolder
from streamppm.engine.sinks import Sink
from streamppm_connectors.cells import Cells
from streamppm_native.arrays import Ints
from streamppm_native.kernels import kernel, u64

BUCKETS = 1024
BUCKET_WIDTH = HASH_RANGE // BUCKETS
CHUNK_ROWS = 1 << 20
Bins = NDArray[np.int32]


@dataclass(frozen=True)
class Spill:
    scratch: SharedFolder
    filed: list[Chunk]  # in the order of input
    extras: list[str]

    @property
    def rows(self) -> int:
        return sum(len(chunk.rows()) for chunk in self.filed)

    def at(self, level: Scope) -> Self:
        """The same rows serve the whole log and its segments."""
        return self

    def reader(self, names: list[str], stack: ExitStack) -> Reader:
        buffer = self.buffer()
        return lambda low, high: self.read(low // BUCKET_WIDTH, -(-high // BUCKET_WIDTH), buffer)

    def chunks(self) -> list[Callable[[], tuple[Any, ...]]]:
        """A function for each chunk, which reads its users, items, values and any times."""

        def read(chunk: Chunk) -> tuple[Any, ...]:
            [cells] = replace(self, filed=[chunk]).read(0, BUCKETS, self.buffer())
            return *cells[:3], *(getattr(cells, name) for name in self.extras)

        return [partial(read, chunk) for chunk in self.filed]

    def buffer(self) -> Ints:
        return np.empty((CHUNK_ROWS, 3 + len(self.extras)), np.int64)

    def read(self, low: int, high: int, buffer: Ints) -> Iterator[CellColumns]:
        """The rows of these bins, as views of the buffer."""
        return map(self._columns, rows_of_bins(self.scratch, self.filed, low, high, buffer))

    def _columns(self, rows: Ints) -> CellColumns:
        user, item, value, *extras = rows.T
        named = dict(zip(self.extras, extras, strict=True))
        return CellColumns(user, item, value.view(np.float64), **named)


def extras_for(scope: Scope, with_time: bool = False) -> list[str]:
    """What rows need beside their user, item and value, until they are accumulated."""
    kept = {"time": with_time or scope.keeps_time, "segment": scope.by}
    return [*filter(kept.get, kept)]


class SpillSink(Sink):
    spill: Spill

    def __init__(self, scratch: SharedFolder, extras: list[str]) -> None:
        self._scratch, self._extras, self._held_extras = scratch, extras, extras

    def open(self) -> None:
        self._held = np.empty((3 + len(self._held_extras), CHUNK_ROWS), np.int64)
        self._sorted = np.empty((CHUNK_ROWS, 3 + len(self._extras)), np.int64)
        self._size, self._writer = 0, ChunkWriter(self._scratch, "rows")
        self._filed: list[Chunk] = []

    def add(self, cells: Cells) -> None:
        columns = [*cells[:3], *map(cells.extra, self._held_extras)]
        targets = [*self._held[:2], self._held[2].view(np.float64), *self._held[3:]]
        done = 0
        while done < len(cells.user):
            taken = min(len(cells.user) - done, CHUNK_ROWS - self._size)
            for held, column in zip(targets, columns, strict=True):
                held[self._size : self._size + taken] = column[done : done + taken]
            self._size, done = self._size + taken, done + taken
            if self._size == CHUNK_ROWS:
                self._write_chunk()

    def _bins(self) -> tuple[Bins, range]:
        """The bins to keep, and each held row's place among them. A negative one drops the row."""
        return _buckets_of(self._held, self._size), range(BUCKETS)

    def _write_chunk(self) -> None:
        places, bins = self._bins()
        held, filed = self._held, self._sorted.T
        starts = file_rows(
            tuple(held[:3]), held[3:], places, len(bins), tuple(filed[:3]), filed[3:]
        )
        self._filed.append(self._writer.write(self._sorted, bins.start, starts))
        self._size = 0

    def close(self, shards: int) -> list[Chunk]:
        if self._size:
            self._write_chunk()
        self._writer.close_file()
        return self._filed

    def collect(self, pieces: list[list[Chunk]]) -> None:
        self.spill = Spill(self._scratch, list(chain(*pieces)), self._extras)


@kernel
def _buckets_of(columns: Ints, size: int) -> Bins:
    buckets = np.empty(size, np.int32)
    for row in range(size):
        buckets[row] = u64(hash_prefix(columns[0, row], columns[1, row])) // u64(BUCKET_WIDTH)
    return buckets
