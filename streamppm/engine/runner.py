"""Where a graph runs: on this machine's threads, or on a cluster."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, Protocol

from streamppm.engine.graph import Graph, Heartbeat, Key
from streamppm.engine.scratch import SharedFolder
from streamppm.mapped import NAMELESS_FOLDER
from streamppm.memory import total_memory
from streamppm.options import cores

Report = Callable[[int, float], None]  # takes a task's number and its share done


class Cancelled(Exception):
    """Ends a running task whose result is no longer wanted."""


class Runner(Protocol):
    slots: int  # the tasks that run at once
    tasks: int  # how many to cut the work into
    memory: int  # in bytes, for each of the tasks that run at once
    is_remote: bool

    def heartbeat(self, graph: Graph, task: int) -> Heartbeat: ...

    def run(self, graph: Graph, keys: list[Key], report: Report) -> Sequence[Any]: ...

    def check_scratch(self, scratch: SharedFolder) -> None: ...


class Workspace(NamedTuple):
    runner: Runner
    scratch: SharedFolder


class Threads:
    is_remote = False

    def __init__(self, threads: int | None) -> None:
        # One long task a thread: merging a table costs as much as filling it.
        self.slots = self.tasks = threads or cores()
        self.memory = total_memory() // self.slots
        self._cancelled = threading.Event()
        self._report: Report = lambda task, share: None

    def heartbeat(self, graph: Graph, task: int) -> Heartbeat:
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
        inherit = partial(NAMELESS_FOLDER.set, NAMELESS_FOLDER.get())
        with ThreadPoolExecutor(self.slots, initializer=inherit) as pool:
            try:
                return list(get(graph.tasks, keys, pool=pool))
            finally:
                self._cancelled.set()

    def check_scratch(self, scratch: SharedFolder) -> None:
        """Threads see what this process sees."""
