"""The tasks that read a log, each into a sink of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, Protocol

from streamppm.engine.graph import Graph, Key, Pulse
from streamppm.engine.runner import Runner, run_with_progress
from streamppm.options import Options
from streamppm_connectors.cells import Rows, Tally, read_rows
from streamppm_connectors.errors import BadSplit
from streamppm_connectors.formats.table import Part
from streamppm_connectors.log import Log
from streamppm_connectors.sources.frames import DaskPart


class Sink(Protocol):
    def add(self, rows: Rows) -> None: ...

    def finish(self) -> list[Any]:
        """Results that the graph can pick by their position."""


class Read(NamedTuple):
    results: Sequence[Any]
    tally: Tally


def read_log(
    log: Log,
    options: Options,
    runner: Runner,
    sink_for: Callable[[int], Callable[[], Sink]],
    collect: Callable[[Graph, list[Key]], list[Key]],
) -> Read:
    """`sink_for` takes the number of tasks; `collect` adds the tasks that gather their results."""
    uncut: set[str] = set()
    while True:
        graph = Graph()
        if all(isinstance(part, DaskPart) for part in log.parts):
            runs = [[part] for part in log.parts]
        else:
            runs = log.divide(runner.tasks, uncut)
        keys = []
        for number, parts in enumerate(runs):
            frames = [part.partition for part in parts if isinstance(part, DaskPart)]
            for frame in frames:
                if frame.key not in graph.tasks:
                    graph.tasks.update(frame.__dask_graph__())
            pulse = runner.pulse(graph, number)
            sent = [part.detached() if isinstance(part, DaskPart) else part for part in parts]
            task = partial(_read, sent, options, log.columns, sink_for(len(runs)), pulse)
            keys.append(graph.add("read", task, *(frame.key for frame in frames)))
        wanted = [*(graph.pick(key, -1) for key in keys), *collect(graph, keys)]
        weights = [sum(part.weight for part in parts) for parts in runs]
        try:
            results = run_with_progress(runner, graph, wanted, "Reading", weights)
        except BadSplit as split:
            uncut.add(split.args[0])
        else:
            return Read(results[len(runs) :], sum(results[: len(runs)], Tally()))


def rows_of(
    parts: Sequence[Part], options: Options, columns: Mapping[str, str], tally: Tally, pulse: Pulse
) -> Iterator[Rows]:
    total, done = sum(part.weight for part in parts) or 1, 0
    pulse(0)
    for part in parts:
        with closing(read_rows(part, options, columns, tally)) as batches:
            for rows in batches:
                yield rows
                pulse((done + rows.done * part.weight) / total)
        done += part.weight


def _read(
    parts: Sequence[Part],
    options: Options,
    columns: Mapping[str, str],
    make_sink: Callable[[], Sink],
    pulse: Pulse,
    *frames: Any,
) -> list[Any]:
    computed = iter(frames)
    parts = [
        part.computed(next(computed)) if isinstance(part, DaskPart) else part for part in parts
    ]
    sink, tally = make_sink(), Tally()
    for rows in rows_of(parts, options, columns, tally, pulse):
        sink.add(rows)
    return [*sink.finish(), tally]
