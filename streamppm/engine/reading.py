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
    inputs = {number: each for number, each in enumerate(delayed) if each is not None}
    feed = partial(_read, replace(log, parts=parts), list(inputs))
    return Task(feed, log.weight, list(inputs.values()))


def _read(
    log: Log, waiting: list[int], deliver: Callable[[Cells], None], beat: Heartbeat, *computed: Any
) -> Tally:
    parts = list(log.parts)
    for number, value in zip(waiting, computed, strict=True):
        parts[number] = parts[number].attached(value)
    return replace(log, parts=parts).read(deliver, beat)
