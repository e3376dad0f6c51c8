"""A file, or a stretch of one, as a part."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import IO

from streamppm_connectors.formats.detection import open_table
from streamppm_connectors.formats.files import LogFile, Stretch
from streamppm_connectors.formats.table import Table
from streamppm_connectors.options import Reading, Selection
from streamppm_connectors.sources.part import Part


class FilePart(Stretch, Part):
    @property
    def origin(self) -> str:
        return self.file.name

    @property
    def follows_a_cut(self) -> bool:
        return self.start > 0

    def open(self, reading: Reading, selection: Selection) -> AbstractContextManager[Table]:
        return open_table(self, reading, selection)

    def split(self, weight: int) -> tuple[Part, Part] | None:
        if self.file.bookmark.offset or not self.file.can_be_cut:
            return None
        return replace(self, stop=self.start + weight), replace(self, start=self.start + weight)

    @property
    def stays_local(self) -> bool:
        return self.file.pipe is not None

    @property
    def stored_in(self) -> LogFile:
        return self.file

    def checkpoint(self, save: Callable[[IO[bytes]], str]) -> LogFile:
        if self.file.pipe is None:
            return self.file
        os.utime(path := save(self.file.open()), (0, 0))  # old, so that no last line waits
        return LogFile(self.file.name, path, os.path.getsize(path))


def part_of(file: LogFile) -> Part:
    return FilePart(file, 0, file.size)
