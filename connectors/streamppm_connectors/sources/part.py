"""What every source gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import IO, Any

from streamppm_connectors.formats.files import LogFile
from streamppm_connectors.formats.table import Table
from streamppm_connectors.options import Reading, Selection


class Part(ABC):
    """Some of a log's rows: cheap to send to a worker, and opened there."""

    @property
    @abstractmethod
    def weight(self) -> int:
        """Roughly, its bytes."""

    @property
    @abstractmethod
    def origin(self) -> str:
        """The name of the file or frame that it is some of."""

    @property
    def follows_a_cut(self) -> bool:
        return False

    @abstractmethod
    def open(self, reading: Reading, selection: Selection) -> AbstractContextManager[Table]: ...

    def split(self, weight: int) -> "tuple[Part, Part] | None":
        """Its first rows, of about this weight, and the rest. None if it must be read whole."""
        return None

    @property
    def stays_local(self) -> bool:
        """Whether only this process can read it."""
        return False

    @property
    def stored_in(self) -> LogFile | None:
        """The file that a worker must see to read it. None if it brings its rows along."""
        return None

    def detached(self) -> "tuple[Part, Any]":
        """The part to send, and the Dask value, if any, that must be computed for `attached`."""
        return self, None

    def attached(self, computed: Iterator[Any]) -> "Part":
        """The part to read. If a value was detached from it, that is the next of `computed`."""
        return self

    def checkpoint(self, save: Callable[[IO[bytes]], str]) -> LogFile | None:
        """The file by which a later run can know these rows, and how far they were read.

        `save` copies bytes that come only once to a path. None if nothing identifies the rows.
        """
        return None
