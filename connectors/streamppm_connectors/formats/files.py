"""A file of a log, and a stretch of one."""

import io
from dataclasses import dataclass, field
from typing import IO, Any, cast
from urllib.parse import unquote

from streamppm_connectors.formats.table import Bookmark
from streamppm_connectors.values.learned import Learned


class Pipe(io.RawIOBase):
    """Bytes that come once. What the first look at them takes is played again for the scan."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source, self._kept, self._openings = source, io.BytesIO(), 0

    def reopen(self) -> IO[bytes]:
        self._kept.seek(0)
        self._openings += 1
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        """The source belongs to the caller."""

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)
        data = self._kept.read(len(view))
        if not data:
            data = self._source.read(len(view))
            if self._openings == 1:
                self._kept.write(data)
        view[: len(data)] = data
        return len(data)


@dataclass(frozen=True)
class LogFile:
    name: str  # as the user would write it
    path: str  # absolute, or a URL
    size: int
    filesystem: Any = None  # fsspec's, for a URL
    pipe: Pipe | None = None
    bookmark: Bookmark = field(default_factory=Bookmark)
    still_written: bool = False  # so a last line with no line end must wait
    learned: Learned = field(default_factory=dict)  # from the rows above the bookmark
    labels: tuple["LogFile", ...] = ()  # of a matrix's rows and columns, one a line

    def open(self) -> IO[bytes]:
        if self.pipe is not None:
            return self.pipe.reopen()
        if self.filesystem is not None:
            return cast(IO[bytes], self.filesystem.open(self.path, "rb", block_size=4 << 20))
        return open(self.path, "rb")

    @property
    def folder_columns(self) -> dict[str, str | None]:
        """Hive's `name=value` folders. A value is text, so `007` stays as it is."""
        folders = self.path.replace("\\", "/").split("/")[:-1]
        pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
        return {
            unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for name, value in pairs
        }


@dataclass(frozen=True)
class Stretch:
    """The rows that fall to the bytes from `start` to `stop`. Its format decides which they are."""

    file: LogFile
    start: int
    stop: int

    @property
    def weight(self) -> int:
        return self.stop - self.start

    def holds(self, point: int, of: int) -> bool:
        """Whether it covers the place that lies `point / of` of the way through the file."""
        return not self.file.size or self.start * of <= point * self.file.size < self.stop * of
