"""Where cells go, and the one graph that takes them there."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from streamppm.engine.graph import Graph, Heartbeat, Key
from streamppm.engine.runner import Runner
from streamppm.progress import progress
from streamppm_connectors.cells import Cells


class Sink:
    """Each task opens, fills and closes a copy. The original then collects their pieces."""

    wants_ids = False  # so it takes the rows as they are read, before repeats are combined
    wants_times = False  # `Cells.times` of the rows as they are read, even under --no-spectrum

    def open(self) -> None:
        """Makes what this task fills."""

    def add(self, cells: Cells) -> None:
        raise NotImplementedError

    def close(self, shards: int) -> Any:
        """This task's piece."""

    def reduce(self, graph: Graph, pieces: list[Key], shards: int) -> list[Key]:
        """Adds any tasks that should work on the pieces before they are collected."""
        return pieces

    def collect(self, pieces: list[Any]) -> None:
        """Takes the pieces, in the order of the tasks."""


class Task(NamedTuple):
    """`feed` takes a function to deliver cells to, a heartbeat, and the computed `inputs`."""

    feed: Callable[..., Any]
    weight: float = 1
    inputs: Sequence[Any] = ()  # Dask's delayed values


def run_tasks(
    name: str, label: str, tasks: Sequence[Task], sinks: Sequence[Sink], runner: Runner
) -> list[Any]:
    """Fills the sinks, and returns what each feed returned."""
    graph, filled = Graph(may_run_twice=runner.is_remote), []
    shards = 1 if len(tasks) == 1 else min(max(16, runner.slots), 128)
    for number, task in enumerate(tasks):
        fill = partial(_fill, task.feed, sinks, shards, runner.heartbeat(graph, number))
        inputs = [graph.adopt(each, runner.is_remote) for each in task.inputs]
        filled.append(graph.add(name, fill, *inputs))
    wanted = [
        sink.reduce(graph, [graph.pick(key, number) for key in filled], shards)
        for number, sink in enumerate(sinks)
    ]
    returned = [graph.pick(key, -1) for key in filled]
    shares, total = [0.0] * len(tasks), sum(task.weight for task in tasks) or 1
    with progress(label) as show:

        def report(number: int, share: float) -> None:
            shares[number] = share * tasks[number].weight / total
            show(sum(shares))

        results = iter(runner.run(graph, [*chain(*wanted), *returned], report))
    for sink, keys in zip(sinks, wanted, strict=True):
        sink.collect(list(islice(results, len(keys))))
    return list(results)


def _fill(
    feed: Callable[..., Any], sinks: Sequence[Sink], shards: int, beat: Heartbeat, *inputs: Any
) -> list[Any]:
    """Each sink's piece, and last what the feed returned."""
    beat(0)
    for sink in (own := list(map(copy, sinks))):
        sink.open()

    def deliver(cells: Cells) -> None:
        for sink in own:
            sink.add(cells)

    returned = feed(deliver, beat, *inputs)
    return [*(sink.close(shards) for sink in own), returned]
