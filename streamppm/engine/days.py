"""Rows in scratch files, filed by day until the whole log has shown where its window ends."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from streamppm.accumulators.scope import Scope
from streamppm.engine.graph import Heartbeat
from streamppm.engine.runner import Runner
from streamppm.engine.scratch import SharedFolder, using_scratch
from streamppm.engine.sinks import Sink, Task, run_tasks
from streamppm.engine.spill import Bins, Spill, SpillSink, extras_for
from streamppm_connectors.cells import Cells, Segments, times_from
from streamppm_connectors.reading import DAY


class DaySink(SpillSink):
    """Drops the rows, and the files, that the window has already left behind."""

    def __init__(
        self, scratch: SharedFolder, scope: Scope, first_day: int, with_time: bool
    ) -> None:
        super().__init__(scratch, extras_for(scope, with_time or scope.spectrum))
        self._held_extras = list(dict.fromkeys([*self._extras, "time"]))
        self._length, self._first_day = scope.days or 0, first_day

    def _bins(self) -> tuple[Bins, range]:
        times = self._held[3 + self._held_extras.index("time"), : self._size]
        days = np.floor_divide(times, DAY, out=np.empty(len(times), np.int32))
        self._first_day = max(self._first_day, (end := int(days.max()) + 1) - self._length)
        days -= (first := max(self._first_day, int(days.min())))
        return days, range(first, end)

    def _write_chunk(self) -> None:
        super()._write_chunk()
        self._writer.close_file()  # so that each chunk can go by itself
        while self._filed and not self._filed[0].rows(self._first_day):
            with using_scratch():
                self._scratch.remove(self._filed.pop(0).file)


def days_in(spill: Spill) -> set[int]:
    found = (chunk.first_bin + np.flatnonzero(np.diff(chunk.starts)) for chunk in spill.filed)
    return {day for days in found for day in days.tolist()}


def feed_days(spill: Spill, days: range, sinks: Sequence[Sink], runner: Runner) -> None:
    """Gives the sinks these days' rows. Those of one day keep the order of input."""
    ends = np.cumsum([0, *(len(chunk.rows(days.start, days.stop)) for chunk in spill.filed)])
    count = min(runner.tasks, 4 * ends[-1] // len(spill.buffer()) + 1)
    cuts = np.searchsorted(ends, ends[-1] * np.arange(1, count + 1) / count)
    shares = (replace(spill, filed=spill.filed[start:stop]) for start, stop in pairwise([0, *cuts]))
    tasks = [Task(partial(_read, share, days)) for share in shares]
    run_tasks("window", "Reading the window", tasks, sinks, runner)


def _read(spill: Spill, days: range, deliver: Callable[[Cells], None], beat: Heartbeat) -> None:
    done, total = 0, sum(len(chunk.rows(days.start, days.stop)) for chunk in spill.filed)
    for rows in spill.read(days.start, days.stop, spill.buffer()) if total else ():
        user, item, value, _, time, segment = rows.each(np.ascontiguousarray)
        segments = Segments.of(segment) if len(segment) else None
        cells = Cells(user, item, value, segments=segments)
        deliver(cells._replace(time=time, times=times_from(time)) if len(time) else cells)
        beat((done := done + len(user)) / total)
