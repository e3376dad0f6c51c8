"""A cluster that is absent, empty, lost or set up wrongly, and a run that must stop."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial

import dask
import distributed
import pytest
from oracle import PROGRAM, assert_same, refused, run, text_of

import streamppm
from cluster.dask_processes import ROWS, TABLE, Processes, free_port, wait_for
from streamppm.engine.cluster import WORKER_TIMEOUT, connect
from streamppm.engine.graph import Graph

pytestmark = [pytest.mark.xdist_group("cluster"), pytest.mark.usefixtures("few_draws", "one_fold")]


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
    monkeypatch.setattr("streamppm.accumulators.id_moments.MOST_USERS", 10)  # they stay in memory
    unshared = {"scheduler": cluster.address, "temp_dir": "/proc/self/cwd/.tmp"}
    assert streamppm.estimate(logs, repeats="keep", **unshared).log.users == 700


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_workers_of_another_user_in_the_group_can_use_the_scratch_folder():
    with closing(Processes()) as own, tempfile.TemporaryDirectory() as shared:
        os.chown(shared, -1, team := 54_321)
        os.chmod(shared, 0o770)
        own.add_worker()
        run = partial(streamppm.estimate, TABLE, repeats="sum", spectrum=False)
        there = partial(run, scheduler=own.address, temp_dir=shared)
        there()  # loads all the code, which the other user may not be able to read
        for change, to in ((os.setgroups, [team]), (os.setgid, team + 1), (os.setuid, team + 1)):
            own.client.run(change, to)
        assert_same(there(), run())
        assert not os.listdir(shared)
