"""A real scheduler and real worker processes, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import dask
import dask.dataframe as dd
import distributed
import fsspec
import pyarrow.parquet as pq
import pytest
from oracle import PROGRAM, assert_same, long, random_rows, refused, run, table_of, text_of
from states import SALES, assert_describes, sales

import streamppm
from streamppm.engine.cluster import WORKER_TIMEOUT, Cluster, connect
from streamppm.engine.graph import Graph

pytestmark = [pytest.mark.xdist_group("cluster"), pytest.mark.usefixtures("few_draws")]
ROWS = random_rows(20_000, 700, 300, repeats=True)
TABLE = table_of(ROWS)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Processes:
    def __init__(self):
        port = free_port()
        self.address, self.workers = f"tcp://127.0.0.1:{port}", []
        self.scheduler = self.start(
            "scheduler", "--port", port, "--dashboard-address", "127.0.0.1:0"
        )
        self.client = distributed.Client(self.address, timeout=60, set_as_default=False)

    def start(self, *arguments, **environment):
        command = [
            sys.executable,
            "-m",
            "dask",
            *map(str, arguments),
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        return subprocess.Popen(
            command, env=os.environ | environment, stderr=subprocess.DEVNULL, cwd="/"
        )

    def add_worker(self, **environment):
        flags = ["--nthreads", 1, "--no-nanny", "--dashboard-address", "127.0.0.1:0"]
        self.workers.append(self.start("worker", self.address, *flags, **environment))
        self.settle()

    def kill(self, worker):
        worker.kill()
        worker.wait()
        self.workers.remove(worker)
        self.settle()

    def settle(self):
        wait_for(lambda: len(self.client.nthreads()) == len(self.workers))

    def busy(self):
        return any(self.client.processing().values())

    def close(self):
        self.client.close()
        for process in [*self.workers, self.scheduler]:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(s3):
    with closing(Processes()) as processes:
        processes.add_worker()
        processes.add_worker()
        yield processes


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.setattr("streamppm_connectors.log.SMALLEST_TASK", 1)
    monkeypatch.setattr("streamppm.engine.combine.RANGE_ROWS", 2000)
    (folder := tmp_path / "logs").mkdir()
    pq.write_table(TABLE.slice(0, 12_000), folder / "a.parquet", row_group_size=1000)
    (folder / "b.csv").write_text(text_of(ROWS[12_000:]))
    return folder


@pytest.fixture
def long_log(tmp_path):
    for number in range(8):
        (tmp_path / f"{number}.csv").write_text(text_of(ROWS, None) * 100)
    return tmp_path


@pytest.mark.parametrize(
    "options",
    [
        {"repeats": "keep"},
        {"repeats": "keep", "max_users": 99},
        {"repeats": "sum"},
        {"repeats": "last"},
    ],
    ids=str,
)
def test_a_cluster_gives_the_one_machine_answer(cluster, logs, options, tmp_path):
    with cluster.client.as_current(), distributed.get_task_stream() as stream:
        result = streamppm.estimate(
            logs, scheduler=cluster.address, temp_dir=tmp_path / "shared", **options
        )
    assert_same(result, streamppm.estimate(TABLE, **options))
    assert len({task["worker"] for task in stream.data if "merge" in str(task["key"])}) == 2
    assert not list(tmp_path.glob("shared/*"))


@pytest.mark.parametrize("repeats", ["keep", "mean"])
def test_an_active_client_runs_files_and_frames(cluster, logs, repeats):
    expected = streamppm.estimate(TABLE, repeats=repeats)
    with distributed.Client(cluster.address):
        frame = dd.from_pandas(TABLE.to_pandas(), npartitions=5)
        for source in (logs, TABLE, frame, frame.persist()):
            with distributed.get_task_stream() as stream:
                assert_same(streamppm.estimate(source, repeats=repeats), expected)
            assert sum("read-" in str(task["key"]) for task in stream.data) > 1


@pytest.mark.parametrize(
    ("repeats", "window"), [("keep", None), ("last", "2d"), long("keep", "2d")]
)
def test_a_cluster_gives_segments_and_windows(cluster, logs, repeats, window, tmp_path):
    rows, options = (
        sales(3000, range(3), 0),
        {"repeats": repeats, "window": window, "by": "country"},
    )
    options["spectrum"] = window is None
    for name, some in (("a", rows[:2000]), ("b", rows[2000:])):
        (path := tmp_path / f"{name}.csv").write_text(text_of(some, ",".join(SALES)))
        updated = streamppm.update(tmp_path / "state", path, scheduler=cluster.address, **options)
    batch = streamppm.estimate(tmp_path / "?.csv", scheduler=cluster.address, **options)
    for result in (updated, batch):
        assert_describes(result, rows, **options)


def test_updates_with_logs_and_scratch_behind_urls(cluster, logs, s3, tmp_path):
    files, state = fsspec.filesystem("s3"), tmp_path / "state"
    options = {"scheduler": cluster.address, "temp_dir": f"{s3}/shared", "repeats": "last"}
    (logs / "c.csv").write_text(text_of(ROWS[:99]))
    for path in sorted(logs.iterdir()):
        files.put(str(path), f"{s3}/days/{path.name}")
        result = streamppm.update(state, f"{s3}/days", **options)
    assert_same(result, streamppm.estimate(logs, repeats="last"))
    streamppm.update(tmp_path / "other", table_of(ROWS[:5]), repeats="last")
    merged = streamppm.merge(tmp_path / "both", state, tmp_path / "other", **options)
    assert_same(merged, streamppm.estimate([logs, table_of(ROWS[:5])], repeats="last"))
    assert not files.find(f"{s3}/shared")


@pytest.mark.parametrize("repeats", ["keep", "sum"])
def test_every_task_may_run_twice(cluster, logs, repeats, monkeypatch):
    once = Cluster.run

    def twice(self, graph, keys, report):
        once(self, graph, keys, report)
        wait_for(lambda: not any(cluster.client.has_what().values()))
        return once(self, graph, keys, report)

    expected = streamppm.estimate(TABLE, repeats=repeats)
    monkeypatch.setattr(Cluster, "run", twice)
    assert_same(streamppm.estimate(logs, repeats=repeats, scheduler=cluster.address), expected)


@pytest.mark.parametrize("repeats", [long("keep"), "sum"])
def test_a_worker_may_die_and_another_join(cluster, long_log, repeats):
    victim, survivor = cluster.workers
    with ThreadPoolExecutor() as pool:
        running = pool.submit(
            streamppm.estimate, long_log, repeats=repeats, scheduler=cluster.address
        )
        wait_for(lambda: all(cluster.client.processing().values()))
        survivor.send_signal(signal.SIGSTOP)  # so that the run outlasts the newcomer's start
        try:
            cluster.kill(victim)
            cluster.add_worker()
            assert not running.done()
        finally:
            survivor.send_signal(signal.SIGCONT)
        assert_same(running.result(), streamppm.estimate(long_log, repeats=repeats))


def test_progress_comes_back_from_the_workers(cluster, long_log, monkeypatch):
    shares, plain = [], Cluster.run
    monkeypatch.setattr(
        Cluster, "run", lambda *a: plain(*a[:3], lambda _, share: shares.append(share))
    )
    streamppm.estimate(long_log, repeats="keep", scheduler=cluster.address)
    assert max(shares) > 0.1


def test_an_interrupt_cancels_the_work(cluster, long_log, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    flags = ["--repeats", "sum", "--scheduler", cluster.address, "--temp-dir", scratch]
    process = subprocess.Popen([*PROGRAM, "estimate", long_log, *flags], stderr=subprocess.PIPE)
    wait_for(cluster.busy)
    process.send_signal(signal.SIGINT)
    assert b"Traceback" not in process.communicate(timeout=30)[1]
    assert (process.returncode, cluster.busy(), os.listdir(scratch)) == (130, False, [])
    assert not any(
        cluster.client.run(lambda dask_worker: len(dask_worker.state.executing)).values()
    )


def test_bad_input_is_reported_from_the_command_line(cluster, logs):
    flags = ["--repeats", "keep", "--json", "--scheduler", cluster.address]
    assert json.loads(run("estimate", logs, *flags).stdout)["log"]["rows"] == len(ROWS)
    (logs / "c.csv").write_text(text_of([*ROWS, (1, 1, "oops")]))
    failed = run("estimate", logs, *flags)
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert "c.csv, line 20002" in failed.stderr


def test_a_wrong_address_is_reported(logs):
    failed = run("estimate", logs, "--scheduler", f"127.0.0.1:{free_port()}", timeout=40)
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert "No Dask scheduler answers" in failed.stderr


def test_a_port_that_accepts_and_never_answers_is_reported(logs, monkeypatch):
    monkeypatch.setattr("streamppm.engine.cluster.CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, refused("open, but silent"):
        streamppm.estimate(logs, scheduler=f"127.0.0.1:{silent.getsockname()[1]}")


@pytest.fixture
def empty():
    """A cluster with no worker yet. Those that it starts are in this process."""
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=0, threads_per_worker=2, processes=False, **local
    ) as cluster:
        yield cluster


def test_an_adaptive_cluster_scales_up_from_no_worker(empty, logs):
    empty.adapt(minimum=0, maximum=1, interval="50ms")
    with dask.config.set({WORKER_TIMEOUT: "30s"}):
        result = streamppm.estimate(logs, repeats="sum", scheduler=empty.scheduler_address)
    assert_same(result, streamppm.estimate(TABLE, repeats="sum"))


def test_the_wait_for_a_first_worker_is_announced_and_ends(empty, logs, caplog):
    with dask.config.set({WORKER_TIMEOUT: "0.1s"}), refused("no worker for 0.1 seconds"):
        streamppm.estimate(logs, scheduler=empty.scheduler_address)
    assert (
        caplog.messages.count("The cluster has no worker. Waiting up to 0.1 seconds for one.") == 1
    )
    wait_for(lambda: not empty.scheduler.tasks)


def test_a_failure_stops_the_tasks_that_still_run(empty, tmp_path):
    def endless(beat):
        (tmp_path / "began").touch()
        try:
            wait_for(lambda: beat(0))
        finally:
            (tmp_path / "ended").touch()

    def failing():
        wait_for((tmp_path / "began").exists)
        raise KeyError

    empty.scale(1)
    with connect(empty.scheduler_address, None) as runner, pytest.raises(KeyError):
        graph = Graph(may_run_twice=True)
        keys = [
            graph.add("a", partial(endless, runner.heartbeat(graph, 0))),
            graph.add("b", failing),
        ]
        runner.run(graph, keys, lambda task, share: None)
    assert (tmp_path / "ended").exists()


def test_a_run_ends_when_its_last_worker_has_left(empty):
    empty.scale(1)
    with connect(empty.scheduler_address, None) as runner:
        empty.scale(0)
        wait_for(lambda: not empty.scheduler.workers)
        graph = Graph(may_run_twice=True)
        with dask.config.set({WORKER_TIMEOUT: "0.1s"}), refused("no worker for 0.1 seconds"):
            runner.run(graph, [graph.add("a", int)], lambda task, share: None)


@pytest.mark.long
@pytest.mark.parametrize("lost", ["worker", "scheduler"])
def test_losing_the_cluster_in_mid_run_ends_in_one_error(long_log, lost, tmp_path_factory):
    scratch, own = tmp_path_factory.mktemp("scratch"), Processes()
    flags = ["--repeats", "sum", "--scheduler", own.address, "--temp-dir", scratch]
    patience = os.environ | {"DASK_DISTRIBUTED__SCHEDULER__NO_WORKERS_TIMEOUT": "0.5s"}
    with closing(own):
        own.add_worker()
        command = [*PROGRAM, "estimate", long_log, *flags]
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=patience)
        own.workers.append(process)  # so that it ends with them
        wait_for(own.busy)
        (own.workers[0] if lost == "worker" else own.scheduler).kill()
        complaint = process.communicate(timeout=60)[1]
    *before, error = complaint.splitlines()
    assert (process.returncode, os.listdir(scratch)) == (1, [])
    if lost == "worker":
        assert before == ["The cluster has no worker. Waiting up to 0.5 seconds for one."]
        assert error.startswith("Error: The cluster has had no worker for 0.5 seconds.")
    else:
        assert "Traceback" not in complaint and "scheduler" in error.lower(), complaint


@pytest.mark.parametrize(
    ("source", "message"),
    [("raise ImportError", "does not have streamppm"), ("", "has streamppm 0.0.1")],
)
def test_a_worker_with_another_installation_is_named(cluster, logs, source, message, tmp_path):
    (package := tmp_path / "site" / "streamppm").mkdir(parents=True)
    (package / "__init__.py").write_text(source)
    (package / "version.py").write_text("__version__ = '0.0.1'")
    cluster.add_worker(PYTHONPATH=str(package.parent))
    try:
        with refused(f"Worker tcp://127.0.0.1.* {message}"):
            streamppm.estimate(logs, scheduler=cluster.address)
    finally:
        cluster.kill(cluster.workers[-1])


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_paths_that_workers_cannot_see_are_named(cluster, logs, monkeypatch):
    monkeypatch.chdir(logs)  # /proc/self/cwd is another folder for each process
    with refused("Worker .* cannot see /proc/self/cwd/a.parquet"):
        streamppm.estimate("/proc/self/cwd/a.parquet", scheduler=cluster.address)
    with refused("Worker .* cannot use the scratch folder.*--temp-dir"):
        streamppm.estimate(
            logs, count=True, scheduler=cluster.address, temp_dir="/proc/self/cwd/.tmp"
        )
