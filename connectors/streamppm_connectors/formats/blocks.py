"""Walks a stretch of text block by block, keeping count of bytes and lines."""

import re
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

from streamppm_connectors.errors import BadSplit, InputError
from streamppm_connectors.formats.files import Stretch
from streamppm_connectors.formats.records import Records, count_lines
from streamppm_connectors.formats.streams import LONGEST_LINE, Stream, too_long
from streamppm_connectors.formats.table import Bookmark

BLOCK_BYTES = 1 << 20


class Lines(NamedTuple):
    used: int  # the bytes of the block that made whole lines
    lines: int


Block = TypeVar("Block", bound=Lines | Records)


class Blocks(Generic[Block]):
    def __init__(
        self,
        stretch: Stretch,
        stream: Stream,
        data_start: int,
        parse: Callable[[bytes, bool], Block],
        resume: bool = True,
    ) -> None:
        self._stretch, self._stream, self._parse = stretch, stream, parse
        self._bookmark = stretch.file.bookmark
        self.offset, self.lines = data_start, count_lines(stream.head[:data_start])
        if resume and self._bookmark.offset > data_start:
            self.offset, self.lines = self._bookmark.offset, self._bookmark.lines
        self._stop = stretch.file.size if stream.plain else None
        self.text = b""
        self._mid_line = self._waiting = False

    def cut(self) -> None:
        """Keep to the lines that start within the stretch, trusting that no quoted field is cut."""
        if self._stretch.start > 0:
            self.offset, self.lines = max(self.offset, self._next_line(self._stretch.start)), 0
        if self._stretch.stop < self._stretch.file.size:
            self._stop = self._next_line(self._stretch.stop)

    def _next_line(self, offset: int) -> int:
        self._stream.skip_to(offset)
        text = self._stream.read(1 << 16)
        found = re.search(rb"\r\n|\n|\r(?=[^\n])", text)
        if found is None or offset + found.end() >= self._stretch.file.size:
            raise BadSplit(self._stretch.file.name)
        return offset + found.end()

    def __iter__(self) -> Iterator[Block]:
        file = self._stretch.file
        first = self.offset
        # The line end before a bookmark is read again: CR and LF may lie on either side of it.
        self._stream.skip_to(max(first - 1, 0))
        previous = self._stream.read(min(first, 1))
        pending, last = b"", False
        while not last:
            size = min(BLOCK_BYTES, LONGEST_LINE + 1 - len(pending))
            if self._stop is not None:
                size = max(min(size, self._stop - self.offset - len(pending)), 0)
            fresh = self._stream.read(size)
            last = not fresh
            if last and size and self._stop is not None:
                raise OSError("it is shorter than when it was listed")
            if self._bookmark.mid_line and self.offset + len(pending) == self._bookmark.offset:
                self._check_line_was_whole(fresh)
            self.text = pending + fresh
            if previous == b"\r" and self.text.startswith(b"\n"):
                self.text, self.offset, previous = self.text[1:], self.offset + 1, b"\n"
            ends_file = last and self._stop in (None, file.size)
            block = self._parse(self.text, ends_file and not file.still_written)
            yield block
            if block.used:
                previous = self.text[block.used - 1 : block.used]
            self.offset, self.lines = self.offset + block.used, self.lines + block.lines
            pending = self.text[block.used :]
            if len(pending) > LONGEST_LINE:
                raise too_long(f"{file.name}, line {self.lines + 1}")
            if last and pending and not ends_file:
                raise BadSplit(file.name)
        self._mid_line = previous not in (b"", b"\r", b"\n")
        self._waiting = bool(pending.strip())

    def _check_line_was_whole(self, continuation: bytes) -> None:
        if continuation[:1] not in (b"", b"\r", b"\n"):
            raise InputError(
                f"{self._stretch.file.name}, line {self._bookmark.lines + 1}: this line was "
                "counted when the file had been still for a minute, and has grown since. Cut it "
                "back to what it was, or rewrite the file with only the lines below it, under "
                "another name."
            )

    def namer(self) -> Callable[[int], str]:
        """Names a byte of the current block."""
        name, lines, text = self._stretch.file.name, self.lines, self.text
        return lambda offset: f"{name}, line {lines + count_lines(text[:offset]) + 1}"

    def done(self) -> float:
        stretch = self._stretch
        return min(max((self._stream.raw_offset() - stretch.start) / max(stretch.weight, 1), 0), 1)

    def bookmark(self) -> Bookmark:
        return Bookmark(self.offset, self.lines, self._mid_line, self._waiting)
