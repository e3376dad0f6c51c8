"""Where a graph runs: on this machine's threads, or on a cluster."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol

from streamppm.engine.graph import Graph, Key, Pulse
from streamppm.engine.scratch import Scratch
from streamppm.errors import UsageError
from streamppm.options import Options
from streamppm.progress import progress
from streamppm_connectors.log import Log

Report = Callable[[int, float], None]  # takes a task's number and its share done


class Cancelled(Exception):
    """Ends a running task whose result is no longer wanted."""


class Runner(Protocol):
    slots: int  # the tasks that run at once
    tasks: int  # how many to cut the work into
    is_remote: bool

    def pulse(self, graph: Graph, task: int) -> Pulse: ...

    def run(self, graph: Graph, keys: list[Key], report: Report) -> Sequence[Any]: ...

    def check_scratch(self, scratch: Scratch) -> None: ...


class Threads:
    is_remote = False

    def __init__(self, threads: int | None) -> None:
        # One long task a thread: merging a table costs as much as filling it.
        self.slots = self.tasks = threads or cores()
        self._cancelled = threading.Event()
        self._report: Report = lambda task, share: None

    def pulse(self, graph: Graph, task: int) -> Pulse:
        def beat(share: float) -> None:
            if self._cancelled.is_set():
                raise Cancelled
            self._report(task, share)

        return beat

    def run(self, graph: Graph, keys: list[Key], report: Report) -> Sequence[Any]:
        from dask.threaded import get

        self._report = report
        self._cancelled.clear()
        # Leaving the pool waits for its tasks, so none still writes when scratch is removed.
        with ThreadPoolExecutor(self.slots) as pool:
            try:
                return list(get(graph.tasks, keys, pool=pool))
            finally:
                self._cancelled.set()

    def check_scratch(self, scratch: Scratch) -> None:
        """Threads see what this process sees."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def open_runner(options: Options, log: Log | None = None) -> Iterator[Runner]:
    stays_local = log is not None and log.stays_local
    if options.scheduler and stays_local:
        raise UsageError("Workers cannot read a pipe or a stream. Give files, or drop --scheduler.")
    if not stays_local and (options.scheduler or "distributed" in sys.modules):
        from streamppm.engine.cluster import connect

        with connect(options.scheduler, log) as cluster:
            yield cluster or Threads(options.threads)
    else:
        yield Threads(options.threads)


def run_with_progress(
    runner: Runner, graph: Graph, keys: list[Key], label: str, weights: Sequence[float]
) -> Sequence[Any]:
    shares, total = [0.0] * len(weights), sum(weights) or 1
    with progress(label) as show:

        def report(task: int, share: float) -> None:
            shares[task] = share * weights[task] / total
            show(sum(shares))

        return runner.run(graph, keys, report)
