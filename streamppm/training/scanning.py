"""The scan of `estimate`, with the cells and the timed rows kept in scratch files for training."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streamppm.accumulators.summary import Summary
from streamppm.engine.graph import Heartbeat
from streamppm.engine.labels import LabelSink
from streamppm.engine.routes import route_of
from streamppm.engine.runner import Threads, Workspace
from streamppm.engine.scan import log_for, scan
from streamppm.engine.scratch import SharedFolder, open_scratch
from streamppm.engine.sinks import Task, run_tasks
from streamppm.engine.spill import SpillSink
from streamppm.errors import InputError
from streamppm.options import Options, Resources
from streamppm.training.matrix import Chunks
from streamppm.training.timing.period import TimedRows
from streamppm_connectors.cells import Cells, times_from
from streamppm_connectors.reading import UNREADABLE, Source
from streamppm_native.arrays import Ints, Mask


class Scanned(NamedTuple):
    name: str
    summary: Summary  # of every user
    chunks: Chunks  # of the cells
    rows: TimedRows | None  # if they were asked for, and have times
    labels: LabelSink
    release: Callable[[], object]  # removes the files early


class _RowSink(SpillSink):
    wants_ids = wants_times = True

    def __init__(self, scratch: SharedFolder) -> None:
        super().__init__(scratch, ["time"])

    def add(self, cells: Cells) -> None:
        if cells.time is None:
            time = cells.times(None) if cells.times else np.full(len(cells.user), UNREADABLE)
            cells = cells._replace(time=time)
        super().add(cells)


@contextmanager
def scanned(
    source: Source,
    options: Options,
    *,
    labelled: bool = False,
    with_rows: bool = False,
    needs_times: bool = False,
) -> Iterator[Scanned]:
    """A model needs labels. Under `needs_times`, an unclear or unreadable time is a fault."""
    options = options._replace(scan=replace(options.scan, max_users=None))
    log, runner = log_for(source, options, needs_times), Threads(options.resources.threads)
    if needs_times and "time" not in log.columns:
        raise InputError(
            f"{log.name} has no column that is known to hold times. Name one with --time, or "
            "give --split hash."
        )
    with ExitStack() as stack:
        scratch = stack.enter_context(open_scratch(options.resources.temp_dir))
        cells, rows, labels = SpillSink(scratch, []), _RowSink(scratch), LabelSink()
        sinks = [cells, *([rows] if with_rows else []), *([labels] if labelled else [])]
        summary = scan(log, options, runner, *sinks)
        timed = TimedRows.of(rows.spill.chunks(), summary.rows) if with_rows else None
        yield Scanned(source.name, summary, cells.spill.chunks(), timed, labels, stack.close)


@contextmanager
def rescanned(
    log: Scanned, is_kept: Callable[[Ints], Mask], resources: Resources
) -> Iterator[tuple[Summary, Chunks]]:
    """The summary and the cells of the rows whose time `is_kept`."""
    assert log.rows
    scope, runner, chunks = log.summary.scope, Threads(resources.threads), log.rows.chunks

    def feed(own: Chunks, deliver: Callable[[Cells], None], beat: Heartbeat) -> int:
        rows = 0
        for done, read in enumerate(own):
            kept = is_kept((columns := read())[3])
            user, item, value, time = (column[kept] for column in columns)
            deliver(Cells(user, item, value, time, times=times_from(time)))
            beat((done + 1) / len(own))
            rows += len(user)
        return rows

    step = -(-len(chunks) // runner.tasks)
    tasks = [Task(partial(feed, chunks[at : at + step])) for at in range(0, len(chunks), step)]
    with open_scratch(resources.temp_dir) as scratch:
        route = route_of(scope)(
            scope, Workspace(runner, scratch), [cells := SpillSink(scratch, [])]
        )
        rows = sum(run_tasks("split", "Splitting", tasks, route.inlets(), runner))
        summary = replace(log.summary, rows=rows).with_populations(route.finish(range(0)))
        yield summary, cells.spill.chunks()
