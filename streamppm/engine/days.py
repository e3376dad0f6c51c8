"""Rows in scratch files, filed by day until the whole log has shown where its window ends."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from streamppm.accumulators.scope import Scope
from streamppm.engine import spill
from streamppm.engine.graph import Heartbeat
from streamppm.engine.runner import Runner
from streamppm.engine.scratch import SharedFolder, using_scratch
from streamppm.engine.sinks import Sink, Task, run_tasks
from streamppm_connectors.cells import Cells
from streamppm_connectors.row_counts import UNDATED
from streamppm_connectors.values.segments import Segments
from streamppm_connectors.values.times import DAY
from streamppm_native.arrays import Ints
from streamppm_native.kernels import kernel, u64


@dataclass(frozen=True)
class DayFile:
    """Day after day, each as columns of 8-byte words: user, item, value and the extras."""

    name: str
    spans: dict[int, range]  # by day, its rows


@dataclass(frozen=True)
class DayRows:
    scratch: SharedFolder
    files: list[DayFile]  # in the order of input
    extras: list[str]

    @property
    def days(self) -> set[int]:
        return {day for file in self.files for day in file.spans}

    def feed(self, days: Collection[int], runner: Runner, sinks: Sequence[Sink]) -> None:
        """Gives the sinks these days' rows. Those of one day keep the order of input."""
        spans = [(f.name, rows) for f in self.files for day, rows in f.spans.items() if day in days]
        ends = np.cumsum([0, *(len(rows) for _, rows in spans)])
        count = min(runner.tasks, ends[-1] // (spill.CHUNK_ROWS // 4) + 1)
        cuts = [0, *np.searchsorted(ends, ends[-1] * np.arange(1, count + 1) / count)]
        read = partial(_read, self.scratch, self.extras)
        tasks = [Task(partial(read, spans[start:stop])) for start, stop in pairwise(cuts)]
        run_tasks("window", "Reading the window", tasks, sinks, runner)


def _read(
    scratch: SharedFolder,
    extras: list[str],
    spans: list[tuple[str, range]],
    deliver: Callable[[Cells], None],
    beat: Heartbeat,
) -> None:
    for done, (name, rows) in enumerate(spans):
        beat(done / len(spans))
        words = np.empty((len(rows), 3 + len(extras)), np.int64)
        with using_scratch(), scratch.open(name, "rb") as source:
            spill.read_into(words, source, rows.start)
        user, item, value, *others = words.reshape(-1, len(rows))
        named = dict(zip(extras, others, strict=True))
        segments = Segments.of(named["segment"]) if "segment" in named else None
        deliver(Cells(user, item, value.view(np.float64), named.get("time"), segments=segments))


class DaySink(Sink):
    """Drops the rows, and the files, that the window has already left behind."""

    rows: DayRows

    def __init__(self, scratch: SharedFolder, scope: Scope, first_day: int = UNDATED) -> None:
        self._scratch, self._extras = scratch, spill.extras_for(scope)
        self._length, self._first_day = scope.days or 0, first_day

    def open(self) -> None:
        self._held: dict[int, list[list[Ints]]] = {}  # by day, the columns of each batch
        self._size = 0
        self._files: list[DayFile] = []

    def add(self, cells: Cells) -> None:
        assert cells.time is not None
        if not len(days := cells.time // DAY):
            return
        self._first_day = max(self._first_day, int(days.max()) - self._length + 1)
        rows, sizes = _by_day(days, self._first_day)
        columns = [
            cells.user,
            cells.item,
            cells.value.astype(np.float64, copy=False).view(np.int64),
        ]
        columns += map(cells.extra, self._extras)
        columns = [column.take(rows).astype(np.int64, copy=False) for column in columns]
        ends = np.cumsum(sizes).tolist()
        for age in np.flatnonzero(sizes).tolist():
            piece = [column[ends[age] - sizes[age] : ends[age]] for column in columns]
            self._held.setdefault(self._first_day + age, []).append(piece)
        self._size += len(rows)
        if self._size >= spill.CHUNK_ROWS:
            self._write()

    def _write(self) -> None:
        held = {day: pieces for day, pieces in self._held.items() if day >= self._first_day}
        file, size = DayFile(self._scratch.new_name("days"), {}), 0
        with using_scratch():
            with self._scratch.open(file.name, "wb") as target:
                for day, pieces in held.items():
                    for column in zip(*pieces, strict=True):
                        target.write(np.concatenate(column).data.cast("B"))
                    file.spans[day] = range(size, size := size + sum(len(p[0]) for p in pieces))
            while self._files and max(self._files[0].spans, default=UNDATED) < self._first_day:
                self._scratch.remove(self._files.pop(0).name)
        self._files.append(file)
        self._held, self._size = {}, 0

    def close(self, shards: int) -> list[DayFile]:
        if self._size:
            self._write()
        return self._files

    def collect(self, pieces: list[list[DayFile]]) -> None:
        files = [file for piece in pieces for file in piece]
        self.rows = DayRows(self._scratch, files, self._extras)


@kernel
def _by_day(days: Ints, first_day: int) -> tuple[Ints, Ints]:
    """A stable counting sort of the rows from a day on, and how many each day has."""
    last_day = first_day
    for row in range(len(days)):
        last_day = max(last_day, days[row])
    sizes = np.zeros(last_day - first_day + 1, np.int64)
    for row in range(len(days)):
        if days[row] >= first_day:
            sizes[u64(days[row] - first_day)] += 1
    free = np.zeros(len(sizes) + 1, np.int64)
    for day in range(len(sizes)):
        free[day + 1] = free[day] + sizes[day]
    rows = np.empty(free[-1], np.int64)
    for row in range(len(days)):
        if days[row] >= first_day:
            day = u64(days[row] - first_day)
            rows[u64(free[day])] = row
            free[day] += 1
    return rows, sizes
