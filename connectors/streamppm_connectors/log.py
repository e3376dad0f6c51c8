"""A log: its parts, its columns, and an even division of the parts among tasks."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from streamppm_connectors.cells import column_names
from streamppm_connectors.errors import InputError, NoRows
from streamppm_connectors.formats.files import FilePart
from streamppm_connectors.formats.table import Part
from streamppm_connectors.options import Reading
from streamppm_connectors.sources.frames import FramePart, StreamPart, parts_of
from streamppm_connectors.sources.listing import list_files

SMALLEST_TASK = 2 << 20  # bytes: below this a task costs more than it saves


@dataclass(frozen=True)
class Log:
    parts: Sequence[Part]
    columns: dict[str, str]  # by role, as the first table names them

    @property
    def weight(self) -> int:
        return sum(part.weight for part in self.parts)

    @property
    def stays_local(self) -> bool:
        """Whether only this process can read it."""
        return any(
            isinstance(part, StreamPart) or (isinstance(part, FilePart) and part.file.pipe)
            for part in self.parts
        )

    def divide(self, tasks: int, uncut: Collection[str] = ()) -> list[list[Part]]:
        """Runs of parts, in order and of equal weight. Files named in `uncut` stay whole."""
        share = max(-(-self.weight // tasks), SMALLEST_TASK)
        runs: list[list[Part]] = [[]]
        room = share
        for part in self.parts:
            start = 0
            while _can_cut(part, uncut) and part.weight - start > room + share // 16:
                if room > share // 16:
                    runs[-1].append(_stretch(part, start, start + room))
                    start += room
                runs.append([])
                room = share
            if runs[-1] and part.weight - start > 2 * room:
                runs.append([])
                room = share
            runs[-1].append(_stretch(part, start, part.weight) if start else part)
            room -= part.weight - start
        return [run for run in runs if run]


def _can_cut(part: Part, uncut: Collection[str]) -> bool:
    if isinstance(part, FilePart):
        return part.file.path not in uncut and not part.file.bookmark.offset
    return isinstance(part, FramePart)


def _stretch(part: Part, start: int, stop: int) -> Part:
    if isinstance(part, FilePart):
        return FilePart(part.file, start, stop)
    assert isinstance(part, FramePart)
    return part.stretch(start, stop)


def find_parts(source: Any) -> list[Part]:
    sources = source if isinstance(source, list | tuple) else [source]
    paths = [os.fspath(each) for each in sources if isinstance(each, str | os.PathLike)]
    if len(paths) == len(sources):
        return [FilePart.whole(file) for file in list_files(paths)]
    return [
        part
        for each in sources
        for part in (find_parts(each) if isinstance(each, str | os.PathLike) else parts_of(each))
    ]


def open_log(source: Any, reading: Reading) -> Log:
    log = log_of(find_parts(source), reading)
    if log is None:
        raise InputError(f"{describe(source)} is empty. Give a log with at least one row.")
    return log


def log_of(parts: Sequence[Part], reading: Reading) -> Log | None:
    """None if no part holds so much as a header."""
    for number, part in enumerate(parts):
        try:
            with part.open(reading) as table:
                return Log(parts[number:], column_names(table, reading))
        except NoRows:
            continue
    return None


def describe(source: Any) -> str:
    sources = source if isinstance(source, list | tuple) else [source]
    names = [os.fspath(each) for each in sources if isinstance(each, str | os.PathLike)]
    names = ["standard input" if name == "-" else name for name in names] or ["The log"]
    return names[0] + (f" and {len(sources) - 1} more" if len(sources) > 1 else "")
