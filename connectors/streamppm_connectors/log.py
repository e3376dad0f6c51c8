"""A log that is ready to read: its parts, its columns, and an even division among tasks."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from streamppm_connectors.cells import CellReader, Cells, Tally
from streamppm_connectors.errors import NoRows
from streamppm_connectors.options import Reading, Selection
from streamppm_connectors.sources.part import Part
from streamppm_connectors.sources.source import Source

SMALLEST_TASK = 2 << 20  # bytes: below this a task costs more than it saves


@dataclass(frozen=True)
class Log:
    name: str
    parts: Sequence[Part]
    reading: Reading
    selection: Selection
    timed: bool  # whether its consumer wants each cell's time, if it has one
    columns: Mapping[str, str]  # by role, as the first table names them

    @property
    def weight(self) -> int:
        return sum(part.weight for part in self.parts)

    def divide(self, tasks: int, unsplit: Collection[str] = ()) -> list[Self]:
        """Logs of equal weight, in order. The files at the paths in `unsplit` stay whole."""
        share = max(-(-self.weight // tasks), SMALLEST_TASK)
        groups: list[list[Part]] = [[]]
        room = share
        for part in self.parts:
            whole = part.stored_in is not None and part.stored_in.path in unsplit
            while not whole and part.weight > room + share // 16 and (two := part.split(room)):
                if room > share // 16:
                    first, part = two
                    groups[-1].append(first)
                groups.append([])
                room = share
            if groups[-1] and part.weight > 2 * room:
                groups.append([])
                room = share
            groups[-1].append(part)
            room -= part.weight
        return [replace(self, parts=group) for group in groups if group]

    def read(self, deliver: Callable[[Cells], None], report: Callable[[float], None]) -> Tally:
        """Delivers every row as a cell, and reports the share done."""
        tally, total, done = Tally(), self.weight or 1, 0
        for part in self.parts:
            with suppress(NoRows), part.open(self.reading, self.selection) as table:
                reader = CellReader(table, self.reading, self.selection, self.timed, tally)
                reader.check_columns(self.columns)
                for cells, share in reader.batches():
                    deliver(cells)
                    report((done + share * part.weight) / total)
            done += part.weight
        return tally


def open_log(source: Source, reading: Reading, selection: Selection, timed: bool) -> Log:
    for number, part in enumerate(source.parts):
        with suppress(NoRows), part.open(reading, selection) as table:
            columns = CellReader(table, reading, selection, timed, Tally()).names
            return Log(source.name, source.parts[number:], reading, selection, timed, columns)
    raise NoRows(f"{source.name} is empty. Give a log with at least one row.")
