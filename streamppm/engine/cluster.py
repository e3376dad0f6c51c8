"""Runs a graph on Dask distributed, after checking that the workers are able to."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import dask.config
import distributed
from dask.utils import parse_timedelta
from distributed.scheduler import NoWorkerError

from streamppm.engine.graph import Graph, Heartbeat, Key
from streamppm.engine.runner import Cancelled, Report
from streamppm.engine.scratch import SharedFolder
from streamppm.errors import InputError
from streamppm.memory import total_memory
from streamppm.version import __version__
from streamppm_connectors.errors import first_line
from streamppm_connectors.reading import Log, LogFile
from streamppm_connectors.urls import public

CONNECT_SECONDS, STOP_SECONDS, HEARTBEAT_SECONDS = 4, 10, 0.2
WORKER_TIMEOUT = "distributed.scheduler.no-workers-timeout"
WORKER_SECONDS = 300  # unless Dask's setting says otherwise: new machines take minutes to start
TASK_BYTES = 1 << 30  # a lost worker costs the tasks it ran, so none should be very long
FILES_CHECKED = 20

_cancelled_graphs: set[str] = set()  # on a worker, by token


@contextmanager
def connect(address: str | None, log: Log | None) -> Iterator["Cluster | None"]:
    """The cluster at `address`, or else that of the active client, if there is one."""
    with ExitStack() as stack:
        client = None
        if address is None:
            with suppress(ValueError):
                client = distributed.default_client()
        else:
            # Dask's timeout does not cover a port that accepts, and then says nothing.
            connecting = _in_background(
                lambda: distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
            )
            try:
                client = connecting.result(2 * CONNECT_SECONDS)
            except (OSError, ValueError, RuntimeError, AssertionError) as error:
                cause = first_line(error) if connecting.done() else "the port is open, but silent"
                raise InputError(
                    f"No Dask scheduler answers at {address} ({cause}). Give the "
                    "address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
                ) from None
            stack.callback(client.close)
        yield None if client is None else Cluster(client, log)


def _in_background(call: Callable[[], Any]) -> Future[Any]:
    """For a call that may never return. A pool's thread would keep the program from ending."""
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


class Cluster:
    is_remote = True

    def __init__(self, client: distributed.Client, log: Log | None) -> None:
        self._client = client
        if not self._threads():
            # An autoscaler starts a worker only for a task, and keeps it while it holds a result.
            self._first_task = client.submit(int, pure=False)
            try:
                self._gather([self._first_task])
            except BaseException:
                with suppress(Exception):
                    self._first_task.cancel()
                raise
        self._check_versions()
        self.slots = max(self._threads(), 1)
        self.memory = min((each for _, each in self._ask(_memory_of_a_thread)), default=TASK_BYTES)
        # Spare tasks give a worker that joins late something to do.
        self.tasks = self.slots * max(2, -(-(log.weight if log else 0) // TASK_BYTES // self.slots))
        files = [part.stored_in for part in (log.parts if log else ()) if part.stored_in]
        for worker, name in self._ask(_first_unseen, files[:: len(files) // FILES_CHECKED + 1]):
            raise InputError(
                f"Worker {worker} cannot see {name}. Put the log on a path that every worker "
                "shares, or give a URL, for which each needs its own extras, settings and "
                "credentials."
            )

    def _threads(self) -> int:
        try:
            return sum(self._client.nthreads().values())
        except Exception as error:  # which one depends on how far the client has closed itself
            raise InputError(
                f"The scheduler no longer answers ({first_line(error)}). See its logs."
            ) from None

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
        if not self._ask(SharedFolder.fault, scratch):
            return
        scratch.admit_group()
        for worker, cause in self._ask(SharedFolder.fault, scratch):
            raise InputError(
                f"Worker {worker} cannot use the scratch folder {scratch.folder} ({cause}). Give a "
                "--temp-dir that every worker can reach: a URL, or a shared path if they run as "
                "this user or in its group."
            )

    def heartbeat(self, graph: Graph, task: int) -> Heartbeat:
        return _WorkerHeartbeat(graph.token, task, __version__)

    def run(self, graph: Graph, keys: list[Key], report: Report) -> Sequence[Any]:
        client = self._client
        client.subscribe_topic(graph.token, lambda event: report(*event[1]))
        futures = client.get(graph.tasks, keys, sync=False)
        try:
            return self._gather(futures)
        except BaseException as error:
            with suppress(Exception):
                client.cancel(futures)
                self._stop(graph.token)
            if isinstance(error, ModuleNotFoundError) and "streamppm" in str(error):
                _check_version("A worker that joined late", "")
            raise
        finally:
            with suppress(Exception):
                client.unsubscribe_topic(graph.token)

    def _gather(self, futures: list[Any]) -> list[Any]:
        gathering = _in_background(lambda: self._client.gather(futures))
        try:
            self._wait_while_workers_remain(gathering)
            return list(gathering.result())
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise InputError(
                f"The cluster gave up: {first_line(error)}. See its logs; if workers ran out "
                "of memory, give them more, or a --temp-dir that they all share."
            ) from None
        except NoWorkerError as error:  # the scheduler has a limit of its own
            raise _no_worker(error.timeout) from None

    def _wait_while_workers_remain(self, outcome: Future[Any]) -> None:
        limit = parse_timedelta(dask.config.get(WORKER_TIMEOUT, None) or WORKER_SECONDS)
        deadline = None
        while not wait([outcome], HEARTBEAT_SECONDS).done:
            if self._threads():
                deadline = None
            elif deadline is None:
                deadline = time.monotonic() + limit
                logging.getLogger("streamppm").warning(
                    "The cluster has no worker. Waiting up to %g seconds for one.", limit
                )
            elif time.monotonic() > deadline:
                raise _no_worker(limit)

    def _stop(self, token: str) -> None:
        """Dask cannot stop a running task, and none may still write when scratch is removed."""
        self._ask(_mark_cancelled, token)
        deadline = time.monotonic() + STOP_SECONDS
        while time.monotonic() < deadline and any(
            token in str(key) for running in self._client.call_stack().values() for key in running
        ):
            time.sleep(HEARTBEAT_SECONDS / 2)


def _no_worker(seconds: float) -> InputError:
    return InputError(
        f"The cluster has had no worker for {seconds:g} seconds. Start some with `dask worker "
        f"ADDRESS`, or wait longer with Dask's setting {WORKER_TIMEOUT}."
    )


def _check_version(who: str, theirs: str, ours: str = __version__) -> None:
    if theirs != ours:
        found = f"has streamppm {theirs}" if theirs else "does not have streamppm"
        raise InputError(f"{who} {found}. Install version {ours} there, as on this machine.")


def _first_unseen(files: list[LogFile]) -> str | None:
    """With the cause."""
    for file in files:
        try:
            size = file.filesystem.size() if file.filesystem else os.stat(file.path).st_size
        except (OSError, InputError) as error:
            return f"{public(file.path)} ({first_line(error)})"
        if size < file.size:
            return f"{public(file.path)} (it sees a shorter file there)"
    return None


def _memory_of_a_thread(dask_worker: Any) -> int:
    limit = dask_worker.memory_manager.memory_limit or total_memory()
    return int(limit // dask_worker.state.nthreads)


def _mark_cancelled(token: str) -> None:
    _cancelled_graphs.add(token)


@dataclass
class _WorkerHeartbeat:
    token: str
    task: int
    version: str
    due: float = 0.0

    def __call__(self, share: float) -> None:
        if time.time() < self.due and share < 1:
            return
        self.due = time.time() + HEARTBEAT_SECONDS
        worker = distributed.get_worker()
        _check_version(f"Worker {worker.address}", __version__, self.version)
        if self.token in _cancelled_graphs:
            raise Cancelled
        worker.log_event(self.token, (self.task, share))
