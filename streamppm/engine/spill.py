"""Rows on their way to being combined: in scratch files, filed by the hash of their pair.

Filing by pair, and not by user, keeps the files even however skewed the users and items are.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.cells import HASH_RANGE, Cells, place_of
from streamppm.engine.scratch import Scratch, using_scratch
from streamppm_connectors.cells import Rows
from streamppm_connectors.native import kernel, u64
from streamppm_connectors.values.arrays import Ints

BUCKETS = 1024
BUCKET_WIDTH = HASH_RANGE // BUCKETS
SEGMENT_ROWS = 1 << 20
SEGMENTS_PER_FILE = 32


@dataclass(frozen=True)
class SpillFile:
    """Segments in the order of input. A row is 8-byte words: user, item, value and perhaps time."""

    name: str
    words: int
    starts: NDArray[np.int32]  # for each segment, the row at which each bucket starts, and its end


@dataclass(frozen=True)
class Spill:
    scratch: Scratch
    files: list[SpillFile]

    @property
    def rows(self) -> int:
        return sum(int(file.starts[-1, -1]) for file in self.files)

    def reader(self, stack: ExitStack) -> Callable[[int, int], Iterator[Cells]]:
        words = self.files[0].words if self.files else 3
        buffer = np.empty((SEGMENT_ROWS, words), np.int64)

        def cells(size: int) -> Cells:
            user, item, value, *time = buffer[:size].T
            return Cells(user, item, value.view(np.float64), time[0] if time else user[:0].copy())

        def read(low: int, high: int) -> Iterator[Cells]:
            size, row_bytes, space = 0, 8 * words, buffer.data.cast("B")
            for file in self.files:
                spans = file.starts[:, [low // BUCKET_WIDTH, -(-high // BUCKET_WIDTH)]].tolist()
                with using_scratch(), self.scratch.open(file.name, "rb") as source:
                    for start, stop in spans:
                        if size + stop - start > len(buffer):
                            yield cells(size)
                            size = 0
                        target = space[size * row_bytes : (size + stop - start) * row_bytes]
                        source.seek(start * row_bytes)
                        if source.readinto(target) != len(target):  # type: ignore[attr-defined]
                            raise OSError(f"{file.name} was cut short")
                        size += stop - start
            yield cells(size)

        return read


class SpillSink:
    def __init__(self, scratch: Scratch, with_time: bool) -> None:
        self._scratch, self._words = scratch, 3 + with_time
        self._held = np.empty((self._words, SEGMENT_ROWS), np.int64)
        self._sorted = np.empty((SEGMENT_ROWS, self._words), np.int64)
        self._size = 0
        self._files: list[SpillFile] = []
        self._starts: list[Ints] = []
        self._name, self._out = "", ExitStack()

    def add(self, rows: Rows) -> None:
        columns = [rows.user, rows.item, rows.value, rows.time][: self._words]
        targets = [*self._held[:2], self._held[2].view(np.float64), *self._held[3:]]
        done = 0
        while done < len(rows.user):
            taken = min(len(rows.user) - done, SEGMENT_ROWS - self._size)
            for held, column in zip(targets, columns, strict=True):
                assert column is not None
                held[self._size : self._size + taken] = column[done : done + taken]
            self._size, done = self._size + taken, done + taken
            if self._size == SEGMENT_ROWS:
                self._write_segment()

    def _write_segment(self) -> None:
        starts = _file_rows(self._held, self._size, self._sorted)
        with using_scratch():
            if not self._starts:
                self._name = self._scratch.new_name("rows")
                self._file = self._out.enter_context(self._scratch.open(self._name, "wb"))
            self._file.write(self._sorted[: self._size].data.cast("B"))
        self._starts.append(starts + (self._starts[-1][-1] if self._starts else 0))
        self._size = 0
        if len(self._starts) == SEGMENTS_PER_FILE:
            self._close_file()

    def _close_file(self) -> None:
        with using_scratch():
            self._out.close()
        self._files.append(SpillFile(self._name, self._words, np.array(self._starts, np.int32)))
        self._starts = []

    def finish(self) -> list[Any]:
        if self._size:
            self._write_segment()
        if self._starts:
            self._close_file()
        return [self._files]


@kernel
def _file_rows(columns: Ints, size: int, filed: Ints) -> Ints:
    """A counting sort by bucket. It is stable, since `last` goes by the order of input."""
    starts = np.zeros(BUCKETS + 1, np.int64)
    buckets = np.empty(size, np.uint16)
    for row in range(size):
        buckets[row] = u64(place_of(columns[0, row], columns[1, row])) // u64(BUCKET_WIDTH)
    for row in range(size):
        starts[u64(buckets[row]) + u64(1)] += 1
    for bucket in range(BUCKETS):
        starts[bucket + 1] += starts[bucket]
    free = starts.copy()
    for row in range(size):
        to = u64(free[buckets[row]])
        free[buckets[row]] += 1
        filed[to, 0], filed[to, 1], filed[to, 2] = columns[0, row], columns[1, row], columns[2, row]
        if len(columns) > 3:
            filed[to, 3] = columns[3, row]
    return starts
