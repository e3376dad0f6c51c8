"""Rows of 8-byte words in scratch files, in chunks that can be read a few bins at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamppm.engine.scratch import SharedFolder, using_scratch
from streamppm_native.arrays import Ints

CHUNKS_PER_FILE = 32


class Chunk(NamedTuple):
    """Rows in the order of their bins."""

    file: str
    first_bin: int
    starts: NDArray[np.int32]  # in the file's rows, of each bin and of the end

    def rows(self, low: int = -(2**62), high: int = 2**62) -> range:
        """Of the bins from `low` up to `high`."""
        starts, first, last = self.starts, self.first_bin, len(self.starts) - 1
        return range(
            starts[min(max(low - first, 0), last)], starts[min(max(high - first, 0), last)]
        )


class ChunkWriter:
    def __init__(self, scratch: SharedFolder, kind: str) -> None:
        self._scratch, self._kind = scratch, kind
        self._chunks_in_file = self._rows_in_file = 0

    def write(self, rows: Ints, first_bin: int, starts: NDArray[np.int32]) -> Chunk:
        """Any rows past the last bin are left out."""
        with using_scratch():
            if not self._chunks_in_file:
                self._name = self._scratch.new_name(self._kind)
                self._file = self._scratch.open(self._name, "wb")
            self._file.write(rows[: starts[-1]].ravel().view(np.uint8).data)
        chunk = Chunk(self._name, first_bin, starts + self._rows_in_file)
        self._rows_in_file += int(starts[-1])
        self._chunks_in_file += 1
        if self._chunks_in_file == CHUNKS_PER_FILE:
            self.close_file()
        return chunk

    def close_file(self) -> None:
        if self._chunks_in_file:
            with using_scratch():
                self._file.close()
        self._chunks_in_file = self._rows_in_file = 0


def rows_of_bins(
    scratch: SharedFolder, filed: Sequence[Chunk], low: int, high: int, buffer: Ints
) -> Iterator[Ints]:
    """As views of the buffer, which must have room for those of any one chunk."""
    size = 0
    for name, chunks in groupby(filed, lambda chunk: chunk.file):
        if not (spans := [rows for chunk in chunks if (rows := chunk.rows(low, high))]):
            continue
        with using_scratch(), scratch.open(name, "rb") as source:
            for rows in spans:
                if size + len(rows) > len(buffer):
                    yield buffer[:size]
                    size = 0
                _read_into(buffer[size : size + len(rows)], source, rows.start)
                size += len(rows)
    yield buffer[:size]


def remove_chunks(scratch: SharedFolder, filed: Iterable[Chunk]) -> None:
    with using_scratch():
        for name in {chunk.file for chunk in filed}:
            scratch.remove(name)


def _read_into(rows: Ints, source: Any, first_row: int) -> None:
    source.seek(first_row * 8 * rows.shape[1])
    if source.readinto(rows.data.cast("B")) != rows.nbytes:
        raise OSError("a file was cut short")
