"""The tasks that read a log."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from streamppm.engine.graph import Heartbeat
from streamppm.engine.runner import Runner
from streamppm.engine.sinks import Sink, Task, run_tasks
from streamppm_connectors.cells import Cells, Tally
from streamppm_connectors.errors import BadSplit
from streamppm_connectors.log import Log


def read_log(log: Log, sinks: Sequence[Sink], runner: Runner) -> Tally:
    """Each row goes to the sinks as a cell of its own."""
    unsplit: set[str] = set()
    # A task holds all the values computed for it, so each of a Dask frame's gets its own.
    is_computed = all(part.detached()[1] is not None for part in log.parts)
    while True:
        if is_computed:
            shares = [replace(log, parts=[part]) for part in log.parts]
        else:
            shares = log.divide(runner.tasks, unsplit)
        try:
            return sum(run_tasks("read", "Reading", [*map(_task, shares)], sinks, runner), Tally())
        except BadSplit as split:
            unsplit.add(split.args[0])


def _task(log: Log) -> Task:
    parts, delayed = zip(*(part.detached() for part in log.parts), strict=True)
    inputs = [each for each in delayed if each is not None]
    return Task(partial(_read, replace(log, parts=parts)), log.weight, inputs)


def _read(log: Log, deliver: Callable[[Cells], None], beat: Heartbeat, *computed: Any) -> Tally:
    values = iter(computed)
    return replace(log, parts=[part.attached(values) for part in log.parts]).read(deliver, beat)
