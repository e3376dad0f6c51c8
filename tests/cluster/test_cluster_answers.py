"""A cluster gives one machine's answer, however its tasks are run."""

import signal
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import distributed
import fsspec
import pytest
from oracle import assert_same, long, table_of, text_of
from states import SALES, assert_describes, sales

import streamppm
from cluster.dask_processes import ROWS, TABLE, wait_for
from streamppm.engine.cluster import Cluster
from streamppm.memory import total_memory

pytestmark = [pytest.mark.xdist_group("cluster"), pytest.mark.usefixtures("few_draws", "one_fold")]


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
    options["spectrum"] = window is None or repeats == "last"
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


def test_a_state_that_workers_built_trains_as_its_log_does(cluster, saved, state):
    rows = [(f"user {user}", *rest) for user, *rest in sales(900, range(30), 0)]
    log, how = saved(text_of(rows, ",".join(SALES))), {"k": 2, "task": "rank", "repeats": "sum"}
    streamppm.update(state, log, scheduler=cluster.address, **how)
    ours, theirs = (streamppm.fit(source, **how) for source in (state, log))
    assert ours.to_dict()["adjustment"] == theirs.to_dict()["adjustment"] is not None
    assert ours.recommend_all(3).select(range(3)) == theirs.recommend_all(3).select(range(3))


@pytest.mark.parametrize("behind_url", [False, True])
def test_workers_route_users_that_outgrow_their_memory(cluster, behind_url, s3, state, monkeypatch):
    rows = [(user * 10**10, *rest) for user, *rest in ROWS]
    expected = streamppm.estimate(table_of(rows), repeats="keep")
    monkeypatch.setattr("streamppm_connectors.log.SMALLEST_TASK", 1)
    monkeypatch.setattr("streamppm.engine.gathering.USER_BYTES", total_memory() // 100)
    monkeypatch.setattr("streamppm.accumulators.id_moments.FEWEST_FILED", 1)
    if behind_url:
        rows, expected = rows[:150], streamppm.estimate(table_of(rows[:150]), repeats="keep")
    how = {"scheduler": cluster.address, "temp_dir": f"{s3}/routed" if behind_url else None}
    for half in (rows[::2], rows[1::2]):
        result = streamppm.update(state, table_of(half), repeats="keep", **how)
    assert result.summary.statistics.users.is_filed
    assert_same(result, expected)


def test_workers_hand_a_large_reserve_over_in_files(cluster, logs, monkeypatch):
    def cells(summary):
        return sorted(
            zip(summary.statistics.reserve.keys, summary.statistics.reserve.values, strict=True)
        )

    monkeypatch.setattr("streamppm.engine.gathering.most_cells", lambda: 100)
    expected = cells(streamppm.summarize(TABLE, repeats="keep"))
    assert cells(streamppm.summarize(logs, repeats="keep", scheduler=cluster.address)) == expected
    assert len(expected) == len(ROWS)


@pytest.mark.parametrize(("repeats", "most_users"), [("keep", 10**6), ("sum", 10**6), ("keep", 99)])
def test_every_task_may_run_twice(cluster, logs, repeats, most_users, monkeypatch):
    once = Cluster.run

    def twice(self, graph, keys, report):
        once(self, graph, keys, report)
        wait_for(lambda: not any(cluster.client.has_what().values()))
        return once(self, graph, keys, report)

    expected = streamppm.estimate(TABLE, repeats=repeats)
    monkeypatch.setattr(Cluster, "run", twice)
    monkeypatch.setattr("streamppm.accumulators.id_moments.MOST_USERS", most_users)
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
