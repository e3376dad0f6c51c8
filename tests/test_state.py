"""Updates and merges equal a batch run, or are refused and change nothing."""

import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from oracle import assert_same, combined, long, random_rows, refused, table_of, text_of
from states import ROWS, append, batch_run, contents

import streamppm

pytestmark = pytest.mark.usefixtures("few_draws", "one_fold")


class Updates(RuleBasedStateMachine):
    """Whatever is done to a state, it equals one batch run over its rows."""

    def __init__(self, options, scratch):
        super().__init__()
        self.options, self.home = options, Path(tempfile.mkdtemp(dir=scratch))
        self.state, self.rows, self.files, self.step = self.home / "state", [], [], 0
        (self.home / "tail.csv").write_text("user,item,rating,timestamp\n")

    def fresh(self, count):
        self.step += 1
        rows = random_rows(count, 12, 9, self.step, repeats=self.options["repeats"] != "check")
        shift = 9 * self.step * (self.options["repeats"] == "check")
        rows = [(f"u{u}", i + shift, v + self.step, n % 3) for n, (u, i, v) in enumerate(rows)]
        self.rows += rows
        return rows

    def check(self, result):
        assert_same(result, batch_run(self.rows, **self.options))
        assert_same(streamppm.estimate(self.state), result)
        kinds = Counter(name.partition("-")[0] for name in os.listdir(self.state))
        assert kinds.pop("rows", 0) <= 1 and kinds.pop("ids", 0) <= 2 and kinds.total() <= 12

    @rule(count=st.sampled_from([1, 3, 90]))
    def add_a_file(self, count):
        rows = self.fresh(count)
        self.files.append(self.home / f"{self.step}.parquet")
        pq.write_table(table_of(rows), self.files[-1])
        self.check(streamppm.update(self.state, self.files, **self.options))

    @rule(count=st.sampled_from([1, 5]))
    def grow_a_file(self, count):
        append(self.home / "tail.csv", text_of(self.fresh(count), None))
        self.check(streamppm.update(self.state, self.home / "tail.csv", **self.options))

    @rule(count=st.sampled_from([2, 40]))
    def add_a_frame_twice(self, count):
        frame = table_of(self.fresh(count))
        for _ in range(2):
            self.check(streamppm.update(self.state, frame, batch_id=self.step, **self.options))

    @precondition(lambda self: self.rows)
    @rule()
    def merge_another(self):
        other, out = self.home / f"other{self.step}", self.home / f"merged{self.step}"
        for count in (60, 2):
            streamppm.update(other, table_of(self.fresh(count)), **self.options)
        result, self.state = streamppm.merge(out, self.state, other), out
        self.check(result)


@pytest.mark.parametrize(
    ("repeats", "max_users"),
    [
        *[("check", None), ("keep", 10), ("sum", None), ("mean", 10), ("last", None)],
        *[long("check", 10), long("keep", None), long("sum", 10), long("mean", None)],
        long("last", 10),
    ],
)
def test_any_sequence_of_updates_and_merges_equals_a_batch_run(
    repeats, max_users, tmp_path, tiny_pieces
):
    options = {"repeats": repeats, "max_users": max_users, "threads": 2}
    run_state_machine_as_test(
        lambda: Updates(options, tmp_path), settings=settings(max_examples=4, stateful_step_count=8)
    )


@pytest.mark.parametrize(
    ("updates", "repeats"), [(1000, "keep"), (150, "last"), long(1000, "last")]
)
def test_many_updates_neither_drift_nor_pile_up_files(updates, repeats, tmp_path):
    rows = [(u, i, v + 1000.1) for u, i, v in random_rows(updates, 25, 20, repeats=True)]
    for row in rows:
        result = streamppm.update(tmp_path, table_of([row]), repeats=repeats, spectrum=False)
    cells = rows if repeats == "keep" else combined(rows, "last")
    expected = batch_run(cells, repeats="keep", spectrum=False)
    assert_same(result, expected, ignoring=["rows", "repeat_share"])
    assert len(os.listdir(tmp_path)) <= 8
    assert [entry["rows"] for entry in streamppm.history(tmp_path)] == list(range(1, updates + 1))


def test_a_replaced_outlier_leaves_no_trace(tmp_path):
    streamppm.update(tmp_path, table_of([*ROWS, (*ROWS[0][:2], 1e15)]), repeats="last")
    result = streamppm.update(tmp_path, table_of(ROWS[:1]))
    assert_same(result, batch_run(ROWS), ignoring=["rows", "repeat_share"])


@pytest.mark.parametrize("repeats", ["check", "sum"])
@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.csv", text_of([(0, 0, 1.0), *ROWS[1:600]]), {}, "has changed"),
        ("a.csv", text_of([*ROWS[:599], (0, 0, 1.0), *ROWS[600:]]), {}, "has changed"),
        ("a.csv", text_of(ROWS[:300]), {}, "has changed"),
        ("b.csv", text_of([*ROWS[:590], (0, 0, 1.0)]), {}, "changed or shortened copy"),
        ("b.csv", text_of([*ROWS[700:], (1, 1, "oops")]), {}, "b.csv, line 502"),
        ("b.csv", "user,item\n1,1\n", {}, "lacks the value column"),
        ("b.csv", text_of(ROWS[700:]), {"repeats": "mean"}, "cannot change to --repeats mean"),
        ("b.csv", text_of(ROWS[700:]), {"count": True}, "built without --count"),
        ("b.csv", text_of(ROWS[700:]), {"user": "item"}, "built with --user user"),
        ("b.csv", text_of(ROWS[700:]), {"where": "rating > 1"}, "--where"),
        ("b.csv", text_of(ROWS[700:]), {"max_users": 10}, "--max-users"),
        ("b.csv", text_of(ROWS[700:]), {"shape": "2x2"}, "smaller than the log"),
    ],
    ids=range(12),
)
def test_a_refusal_leaves_the_state_as_it_was(repeats, name, text, options, message, state, log):
    streamppm.update(state, log, repeats=repeats)
    before = contents(state)
    log.with_name("0.csv").write_text(text_of(ROWS[600:700]))
    log.with_name(name).write_text(text)
    with refused(message):
        streamppm.update(state, log.parent, **options)
    assert contents(state) == before


def test_check_stops_at_repeats_across_updates_and_may_become_keep(state):
    streamppm.update(state, table_of(ROWS))
    with refused("--repeats keep"):
        streamppm.update(state, table_of(ROWS[:50]))
    streamppm.update(state, table_of(ROWS[:50]), repeats="keep", value="rating")
    assert streamppm.update(state, table_of(ROWS[:50])).log.rows == 1300
    with refused("cannot change"):
        streamppm.update(state, table_of(ROWS[:1]), repeats="check")


def test_merges_that_would_be_wrong_are_refused(tmp_path, log):
    a, b, c, d, e, out = (tmp_path / name for name in ["a", "b", "c", "d", "e", "out"])
    streamppm.update(a, log)
    append(shutil.copy(log, tmp_path / "later.csv"), "900,1,1\n")
    streamppm.update(b, tmp_path / "later.csv")
    streamppm.update(c, table_of(ROWS[600:]), repeats="sum", batch_id="x")
    streamppm.update(d, table_of(ROWS[:9]), repeats="sum", batch_id="x")
    streamppm.update(e, table_of(ROWS))
    for states, message in [
        ((a, b), "overlap"),
        ((e, e), "overlap"),
        ((c, d), "batch 'x'"),
        ((a, c), "differ in --repeats"),
        ((a, e), "rows repeat"),
        ((a, tmp_path), "not a state"),
    ]:
        with refused(message):
            streamppm.merge(out, *states)
        assert not out.exists()
    with refused("exists"):
        streamppm.merge(b, a)


def test_a_folder_of_other_files_is_not_made_a_state(log):
    with refused("holds other files"):
        streamppm.update(log.parent, log)
    assert os.listdir(log.parent) == ["a.csv"]
