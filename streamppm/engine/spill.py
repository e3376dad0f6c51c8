"""Cells in scratch files, to be combined or read again, filed by the hash of their pair.

Filing by pair, and not by user, keeps the files even however skewed the users and items are.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.repeats import HASH_RANGE, CellColumns, hash_prefix
from streamppm.accumulators.scope import Scope
from streamppm.engine.scratch import SharedFolder, using_scratch
from streamppm.engine.sinks import Sink
from streamppm_connectors.cells import Cells
from streamppm_native.arrays import Ints
from streamppm_native.kernels import kernel, u64

BUCKETS = 1024
BUCKET_WIDTH = HASH_RANGE // BUCKETS
CHUNK_ROWS = 1 << 20
CHUNKS_PER_FILE = 32


@dataclass(frozen=True)
class SpillFile:
    """Chunks in the order of input. A row is 8-byte words: user, item, value and the extras."""

    name: str
    starts: NDArray[np.int32]  # for each chunk, the row at which each bucket starts, and its end


@dataclass(frozen=True)
class Spill:
    scratch: SharedFolder
    files: list[SpillFile]
    extras: list[str]

    @property
    def rows(self) -> int:
        return sum(int(file.starts[-1, -1]) for file in self.files)

    def reader(
        self, names: list[str], stack: ExitStack
    ) -> Callable[[int, int], Iterator[CellColumns]]:
        buffer = np.empty((CHUNK_ROWS, 3 + len(self.extras)), np.int64)

        def read(low: int, high: int) -> Iterator[CellColumns]:
            size = 0
            for file in self.files:
                spans = file.starts[:, [low // BUCKET_WIDTH, -(-high // BUCKET_WIDTH)]].tolist()
                with using_scratch(), self.scratch.open(file.name, "rb") as source:
                    for start, stop in spans:
                        if size + stop - start > len(buffer):
                            yield self._columns(buffer[:size])
                            size = 0
                        read_into(buffer[size : size + stop - start], source, start)
                        size += stop - start
            yield self._columns(buffer[:size])

        return read

    def chunks(self) -> list[Callable[[], tuple[Any, ...]]]:
        """A function for each chunk, which reads its users, items, values and any times."""

        def read(file: SpillFile, start: int, stop: int) -> tuple[Any, ...]:
            rows = np.empty((stop - start, 3 + len(self.extras)), np.int64)
            with using_scratch(), self.scratch.open(file.name, "rb") as source:
                read_into(rows, source, start)
            return *self._columns(rows)[:3], *rows.T[3:]

        spans = ((file, span) for file in self.files for span in file.starts[:, [0, -1]].tolist())
        return [partial(read, file, *span) for file, span in spans]

    def _columns(self, rows: Ints) -> CellColumns:
        user, item, value, *extras = rows.T
        named = dict(zip(self.extras, extras, strict=True))
        return CellColumns(user, item, value.view(np.float64), **named)


def read_into(rows: Ints, source: Any, first_row: int) -> None:
    source.seek(first_row * 8 * rows.shape[1])
    if len(rows) and source.readinto(rows.data.cast("B")) != rows.nbytes:
        raise OSError("a file was cut short")


def extras_for(scope: Scope) -> list[str]:
    """What rows need beside their user, item and value, until they are accumulated."""
    return ["time"] * scope.keeps_time + ["segment"] * bool(scope.by)


class SpillSink(Sink):
    spill: Spill

    def __init__(self, scratch: SharedFolder, extras: list[str]) -> None:
        self._scratch, self._extras, self._words = scratch, extras, 3 + len(extras)

    def open(self) -> None:
        self._held = np.empty((self._words, CHUNK_ROWS), np.int64)
        self._sorted = np.empty((CHUNK_ROWS, self._words), np.int64)
        self._size = 0
        self._files: list[SpillFile] = []
        self._starts: list[Ints] = []

    def add(self, cells: Cells) -> None:
        columns = [*cells[:3], *map(cells.extra, self._extras)]
        targets = [*self._held[:2], self._held[2].view(np.float64), *self._held[3:]]
        done = 0
        while done < len(cells.user):
            taken = min(len(cells.user) - done, CHUNK_ROWS - self._size)
            for held, column in zip(targets, columns, strict=True):
                held[self._size : self._size + taken] = column[done : done + taken]
            self._size, done = self._size + taken, done + taken
            if self._size == CHUNK_ROWS:
                self._write_chunk()

    def _write_chunk(self) -> None:
        starts = _file_rows(self._held, self._size, self._sorted)
        with using_scratch():
            if not self._starts:
                self._name = self._scratch.new_name("rows")
                self._file = self._scratch.open(self._name, "wb")
            self._file.write(self._sorted[: self._size].data.cast("B"))
        self._starts.append(starts + (self._starts[-1][-1] if self._starts else 0))
        self._size = 0
        if len(self._starts) == CHUNKS_PER_FILE:
            self._close_file()

    def _close_file(self) -> None:
        with using_scratch():
            self._file.close()
        self._files.append(SpillFile(self._name, np.array(self._starts, np.int32)))
        self._starts = []

    def close(self, shards: int) -> list[SpillFile]:
        if self._size:
            self._write_chunk()
        if self._starts:
            self._close_file()
        return self._files

    def collect(self, pieces: list[list[SpillFile]]) -> None:
        files = [file for piece in pieces for file in piece]
        self.spill = Spill(self._scratch, files, self._extras)


@kernel
def _file_rows(columns: Ints, size: int, filed: Ints) -> Ints:
    """A counting sort by bucket. It is stable, since `last` goes by the order of input."""
    starts = np.zeros(BUCKETS + 1, np.int64)
    buckets = np.empty(size, np.uint16)
    for row in range(size):
        buckets[row] = u64(hash_prefix(columns[0, row], columns[1, row])) // u64(BUCKET_WIDTH)
    for row in range(size):
        starts[u64(buckets[row]) + u64(1)] += 1
    for bucket in range(BUCKETS):
        starts[bucket + 1] += starts[bucket]
    free = starts.copy()
    for row in range(size):
        to = u64(free[buckets[row]])
        free[buckets[row]] += 1
        filed[to, 0], filed[to, 1], filed[to, 2] = columns[0, row], columns[1, row], columns[2, row]
        for extra in range(3, len(columns)):
            filed[to, extra] = columns[extra, row]
    return starts
