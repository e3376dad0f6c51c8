"""Training reads a log through the scan's own pipeline."""

import dask.dataframe as dd
import distributed
import numpy as np
import pytest
from oracle import combined, random_rows, refused, table_of, text_of

import streamppm
from streamppm.engine.runner import Threads
from streamppm.engine.scan import log_for, scan
from streamppm.engine.sinks import Sink
from streamppm.options import Options
from streamppm.state.folder import find_log

ROWS = random_rows(900, 40, 25, repeats=True)


class Listing(Sink):
    def open(self):
        self.cells = []

    def add(self, cells):
        columns = (column.tolist() for column in cells[:4] if column is not None)
        self.cells += zip(*columns, strict=True)

    def close(self, shards):
        return self.cells

    def collect(self, pieces):
        self.cells = sorted(cell for piece in pieces for cell in piece)


@pytest.mark.parametrize("repeats", ["keep", "sum", "mean", "last"])
@pytest.mark.parametrize("timed", [False, True])
def test_a_sink_gets_every_cell_and_its_time_if_it_asks(repeats, timed, tiny_pieces):
    rows = [(*row, 10**18 + n * 7 % 900) for n, row in enumerate(ROWS)]
    options, sink = Options.of({"repeats": repeats}), Listing()
    scan(log_for(find_log(table_of(rows)), options, timed), options, Threads(3), sink)
    latest = {row[:2]: row[3] for row in sorted(rows, key=lambda row: row[3])}
    if repeats != "keep":
        rows = [(*cell, latest[cell[:2]]) for cell in combined(rows, repeats)]
    assert sink.cells == sorted(row[: 3 + (timed or repeats == "last")] for row in rows)


@pytest.mark.parametrize("repeats", ["keep", "mean"])
def test_a_model_is_the_same_on_any_number_of_threads(repeats, tmp_path, tiny_pieces):
    (log := tmp_path / "log.csv").write_text(text_of([(u, f"i{i}", v) for u, i, v in ROWS]))
    own = {"user_prior": (1, 1), "item_prior": (1, 1), "noise_sd": 1, "offset": 0, "k": 2}
    one, many = (streamppm.fit(log, "pmf", repeats=repeats, threads=n, **own) for n in (1, 5))
    assert np.array_equal(one.predict(range(41), "i3"), many.predict(range(41), "i3"))
    assert sorted(many.recommend(1, 99, include_seen=True)) == sorted({f"i{r[1]}" for r in ROWS})


@pytest.mark.parametrize("repeats", ["keep", "sum"])
def test_the_default_model_is_the_same_on_any_number_of_threads(repeats, tiny_pieces):
    one, many = (streamppm.fit(table_of(ROWS), repeats=repeats, threads=n) for n in (1, 5))
    assert one.predict(range(41), 3) == pytest.approx(many.predict(range(41), 3), rel=1e-9)


def test_whole_and_text_ids_of_several_frames_come_back_as_text():
    frames = [table_of([(1, 7, 1.0), (2, 8, 4.0)]), table_of([(1, "x", 2.0), (2, " 7.0", 3.0)])]
    assert sorted(streamppm.fit(frames).recommend(3)) == ["7", "8", "x"]


def test_verify_keeps_the_users_that_max_users_keeps():
    log = table_of(random_rows(4000, 120, 60))
    kept = streamppm.summarize(log, max_users=50).statistics.users.records
    for seed in (0, 1):
        holdout = streamppm.verify(log, max_users=50, seed=seed).to_dict()["holdout"]
        assert (holdout["users"], holdout["cells"]) == (50, kept["n"].sum())


def test_a_dask_frame_may_live_on_a_cluster():
    frame, options = table_of(ROWS).to_pandas(), {"repeats": "sum", "sweeps": 2}
    local = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "processes": False,
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.Client(n_workers=1, **local):
        model = streamppm.fit(dd.from_pandas(frame, npartitions=3).persist(), **options)
    assert model.predict(1, 2) == pytest.approx(streamppm.fit(frame, **options).predict(1, 2))


@pytest.mark.parametrize("name", ["model.json", "users.parquet", "items.parquet", "seen.parquet"])
def test_a_changed_model_is_refused(name, tmp_path):
    streamppm.fit(table_of(ROWS), repeats="sum", sweeps=1, out=tmp_path)
    data = (tmp_path / name).read_bytes()
    changed = data.replace(b'"seed": 0', b'"seed": 1').replace(b"parquet-cpp", b"parquet-cxx")
    (tmp_path / name).write_bytes(changed)
    with refused(f"{name} does not match its checksum"):
        streamppm.load_model(tmp_path)
