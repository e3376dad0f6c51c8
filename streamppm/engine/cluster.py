"""Runs a graph on Dask distributed, after checking that the workers are able to."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import distributed

from streamppm.engine.graph import Graph, Heartbeat, Key
from streamppm.engine.runner import Cancelled, Report
from streamppm.engine.scratch import SharedFolder
from streamppm.errors import InputError
from streamppm.version import __version__
from streamppm_connectors.errors import first_line
from streamppm_connectors.formats.files import LogFile
from streamppm_connectors.log import Log

CONNECT_SECONDS, WORKER_SECONDS, HEARTBEAT_SECONDS = 4, 10, 0.2
TASK_BYTES = 1 << 30  # a lost worker costs the tasks it ran, so none should be very long
FILES_CHECKED = 20


@contextmanager
def connect(address: str | None, log: Log | None) -> Iterator["Cluster | None"]:
    """The cluster at `address`, or else that of the active client, if there is one."""
    with ExitStack() as stack:
        client = None
        if address is None:
            with suppress(ValueError):
                client = distributed.default_client()
        else:
            try:
                client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError, RuntimeError, AssertionError) as error:
                raise InputError(
                    f"No Dask scheduler answers at {address} ({first_line(error)}). Give the "
                    "address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
                ) from None
            stack.callback(client.close)
        yield None if client is None else Cluster(client, log)


class Cluster:
    is_remote = True

    def __init__(self, client: distributed.Client, log: Log | None) -> None:
        self._client = client
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise InputError(
                f"The scheduler has had no worker for {WORKER_SECONDS} seconds. "
                "Start some with `dask worker ADDRESS`."
            ) from None
        self._check_versions()
        self.slots = max(sum(client.nthreads().values()), 1)
        # Spare tasks give a worker that joins late something to do.
        self.tasks = self.slots * max(2, -(-(log.weight if log else 0) // TASK_BYTES // self.slots))
        files = [part.stored_in for part in (log.parts if log else ()) if part.stored_in]
        for worker, name in self._ask(_first_unseen, files[:: len(files) // FILES_CHECKED + 1]):
            raise InputError(
                f"Worker {worker} cannot see {name}, or sees another file there. Put the log on a "
                "path that every worker shares, or give a URL."
            )

    def _ask(self, question: Any, *arguments: Any) -> list[tuple[str, Any]]:
        """The workers' answers other than None. One that has just died gives none."""
        answers = self._client.run(question, *arguments, on_error="ignore")
        return [(worker, answer) for worker, answer in answers.items() if answer is not None]

    def _check_versions(self) -> None:
        # Nested, so that it travels by value to a process that lacks streamppm.
        def installed() -> str:
            try:
                from streamppm.version import __version__ as theirs
            except ImportError:
                return ""
            return theirs

        _check_version("The scheduler", self._client.run_on_scheduler(installed))
        for worker, version in self._ask(installed):
            _check_version(f"Worker {worker}", version)

    def check_scratch(self, scratch: SharedFolder) -> None:
        for worker, cause in self._ask(SharedFolder.fault, scratch):
            raise InputError(
                f"Worker {worker} cannot use the scratch folder {scratch.folder} ({cause}). Give a "
                "--temp-dir that every worker can reach: a shared path or a URL."
            )

    def heartbeat(self, graph: Graph, task: int) -> Heartbeat:
        return _WorkerHeartbeat(graph.token, task, __version__)

    def run(self, graph: Graph, keys: list[Key], report: Report) -> Sequence[Any]:
        client = self._client
        client.subscribe_topic(graph.token, lambda event: report(*event[1]))
        futures = client.get(graph.tasks, keys, sync=False)
        try:
            # Waiting inside `gather` would leave a traceback behind after Ctrl-C.
            for future in distributed.as_completed(futures, loop=client.loop):
                if future.status in ("error", "cancelled"):
                    future.result()
            return list(client.gather(futures))
        except BaseException as error:
            with suppress(Exception):
                client.cancel(futures)
                self._wait_until_idle(graph.token)
            if isinstance(error, ModuleNotFoundError) and "streamppm" in str(error):
                _check_version("A worker that joined late", "")
            if isinstance(error, distributed.KilledWorker | distributed.CancelledError):
                raise InputError(
                    f"The cluster gave up: {first_line(error)}. See its logs; if workers ran out "
                    "of memory, give them more, or use --max-users."
                ) from None
            raise
        finally:
            with suppress(Exception):
                client.unsubscribe_topic(graph.token)

    def _wait_until_idle(self, token: str) -> None:
        """So that no task still writes when scratch is removed."""
        deadline = time.monotonic() + WORKER_SECONDS
        while self._ask(_is_running, token) and time.monotonic() < deadline:
            time.sleep(HEARTBEAT_SECONDS / 2)


def _check_version(who: str, theirs: str, ours: str = __version__) -> None:
    if theirs != ours:
        found = f"has streamppm {theirs}" if theirs else "does not have streamppm"
        raise InputError(f"{who} {found}. Install version {ours} there, as on this machine.")


def _first_unseen(files: list[LogFile]) -> str | None:
    for file in files:
        try:
            size = (
                file.filesystem.size(file.path) if file.filesystem else os.stat(file.path).st_size
            )
        except Exception:  # each remote file system raises errors of its own
            return file.path
        if size < file.size:
            return file.path
    return None


def _is_running(token: str, dask_worker: Any) -> bool | None:
    return any(token in str(task.key) for task in dask_worker.state.executing) or None


@dataclass
class _WorkerHeartbeat:
    topic: str
    task: int
    version: str
    due: float = 0.0

    def __call__(self, share: float) -> None:
        if time.time() < self.due and share < 1:
            return
        self.due = time.time() + HEARTBEAT_SECONDS
        worker = distributed.get_worker()
        _check_version(f"Worker {worker.address}", __version__, self.version)
        # Dask cannot stop a running task. It only marks it, and the task has to look.
        state = worker.state.tasks.get(worker.get_current_task())
        if state is None or state.state == "cancelled":
            raise Cancelled
        worker.log_event(self.topic, (self.task, share))
