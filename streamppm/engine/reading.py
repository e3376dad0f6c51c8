"""The tasks that read a log."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from streamppm.engine.graph import Heartbeat
from streamppm.engine.runner import Runner
from streamppm.engine.sinks import Sink, Task, run_tasks
from streamppm_connectors.cells import Cells
from streamppm_connectors.errors import BadSplit, InputError
from streamppm_connectors.reading import Log, ReadResult


def read_log(log: Log, sinks: Sequence[Sink], runner: Runner) -> ReadResult:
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
            return sum(
                run_tasks("read", "Reading", [*map(_task, shares)], sinks, runner), ReadResult()
            )
        except BadSplit as split:
            if split.table in unsplit or is_computed:
                raise InputError(
                    f"The pieces of {split.table} differ in their {split.subject}. Make them "
                    "alike, or say what is meant with the options for columns and decimal marks."
                ) from None
            unsplit.add(split.table)


def _task(log: Log) -> Task:
    parts, delayed = zip(*(part.detached() for part in log.parts), strict=True)
    inputs = [each for each in delayed if each is not None]
    return Task(partial(_read, replace(log, parts=parts)), log.weight, inputs)


def _read(
    log: Log, deliver: Callable[[Cells], None], beat: Heartbeat, *computed: Any
) -> ReadResult:
    values = iter(computed)
    return replace(log, parts=[part.attached(values) for part in log.parts]).read(deliver, beat)
