import gzip
import hashlib
import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from oracle import assert_same, codes, combined, random_rows, refused, table_of, text_of

import streamppm

ROWS = random_rows(1200, 60, 50)
FIXTURES = Path(__file__).parent / "fixtures"


def batch_run(rows, **options):
    return streamppm.estimate(table_of(rows), **options)


def append(path, text):
    with open(path, "a", newline="") as file:
        file.write(text)


def make_still(path):
    os.utime(path, (time.time() - 61,) * 2)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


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
        assert len(os.listdir(self.state)) <= 10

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


@pytest.mark.parametrize("repeats", ["check", "keep", "sum", "mean", "last"])
@pytest.mark.parametrize("max_users", [None, 10])
def test_any_sequence_of_updates_and_merges_equals_a_batch_run(
    repeats, max_users, tmp_path, tiny_pieces
):
    options = {"repeats": repeats, "max_users": max_users, "threads": 2}
    run_state_machine_as_test(
        lambda: Updates(options, tmp_path), settings=settings(max_examples=4, stateful_step_count=8)
    )


@pytest.mark.parametrize("repeats", ["keep", "last"])
def test_a_thousand_updates_neither_drift_nor_pile_up_files(repeats, tmp_path):
    rows = [(u, i, v + 1000.1) for u, i, v in random_rows(1000, 25, 20, repeats=True)]
    for row in rows:
        result = streamppm.update(tmp_path, table_of([row]), repeats=repeats, spectrum=False)
    cells = rows if repeats == "keep" else combined(rows, "last")
    expected = batch_run(cells, repeats="keep", spectrum=False)
    assert_same(result, expected, ignoring=["rows", "repeat_share"])
    assert len(os.listdir(tmp_path)) <= 7
    assert [entry["rows"] for entry in streamppm.history(tmp_path)] == list(range(1, 1001))


def test_a_replaced_outlier_leaves_no_trace(tmp_path):
    streamppm.update(tmp_path, table_of([*ROWS, (*ROWS[0][:2], 1e15)]), repeats="last")
    result = streamppm.update(tmp_path, table_of(ROWS[:1]))
    assert_same(result, batch_run(ROWS), ignoring=["rows", "repeat_share"])


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def log(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "a.csv").write_text(text_of(ROWS[:600]))
    return tmp_path / "logs" / "a.csv"


def test_a_moved_copied_or_touched_file_is_skipped(state, log):
    streamppm.update(state, log.parent)
    shutil.copy(log, log.with_name("copy.csv"))
    make_still(log)
    streamppm.update(state, log.parent)
    log.rename(log.with_name("moved.csv"))
    assert streamppm.update(state, log.parent).log.rows == 600
    assert len(streamppm.history(state)) == 1


def test_a_copy_within_one_batch_counts_once(state, log):
    shutil.copy(log, log.with_name("b.csv"))
    result = streamppm.update(state, log.parent)
    assert (result.log.rows, codes(result)[0]) == (600, "duplicate_file")


def test_a_rotated_log_is_followed(state, log):
    streamppm.update(state, log.parent)
    append(log, text_of(ROWS[600:700], None))
    log.rename(log.with_name("a.csv.1"))
    log.write_text(text_of([]))
    assert streamppm.update(state, log.parent).log.rows == 700
    append(log, text_of(ROWS[700:], None))
    assert_same(streamppm.update(state, log.parent), batch_run(ROWS))


def test_a_log_that_is_compressed_on_rotation_counts_once(state, log):
    streamppm.update(state, log.parent)
    append(log, text_of(ROWS[600:700], None))
    log.with_name("a.csv.1.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.write_text(text_of(ROWS[700:]))
    for _ in range(2):
        assert_same(streamppm.update(state, log.parent), batch_run(ROWS))


def test_a_state_may_be_kept_beside_its_logs(log):
    for _ in range(2):
        assert streamppm.update(log.parent / "state", log.parent).log.rows == 600


def test_equal_files_in_different_hive_folders_both_count(state, tmp_path):
    for user in ("a", "b"):
        (folder := tmp_path / "logs" / f"user={user}").mkdir(parents=True)
        (folder / "part.csv").write_text("item,rating\n1,2\n2,5\n")
        result = streamppm.update(state, tmp_path / "logs")
    assert (result.log.rows, result.log.users) == (4, 2)


FORMS = {
    "csv": text_of(ROWS[:12]),
    "crlf": text_of(ROWS[:12], None, "\t", "\r\n"),
    "quoted": text_of([(*row, '"a\nb"') for row in ROWS[:12]], "user,item,rating,note"),
    "json": "".join(
        json.dumps({"user": u, "item": i, "rating": v}) + "\n" for u, i, v in ROWS[:12]
    ),
    "netflix": "".join(f"{i}:\n{u},{v},2005-01-02\n" for u, i, v in ROWS[:12]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_may_be_cut_anywhere_while_it_grows(form, state, tmp_path, tiny_pieces):
    text, path = FORMS[form], tmp_path / "log"
    append(path, text[: len(text) // 2])
    for character in text[len(text) // 2 :]:
        streamppm.update(state, path, threads=2)
        append(path, character)
    assert_same(streamppm.update(state, path), batch_run(ROWS[:12]))


def test_a_last_line_without_an_end_waits_for_a_minute(state, log):
    append(log, "900,1,2")
    for _ in range(2):
        result = streamppm.update(state, log)
        assert (result.log.rows, codes(result)[0]) == (600, "unfinished_line")
    make_still(log)
    assert [streamppm.update(state, log).log.rows for _ in range(2)] == [601, 601]
    shutil.copytree(state, state.with_name("copy"))
    before = log.read_text()
    append(log, "\n900,2,3\n")
    assert streamppm.update(state, log).log.rows == 602
    log.write_text(before + ".5\n")
    with refused("line 602: this line was counted"):
        streamppm.update(state.with_name("copy"), log)


def test_a_gzip_file_may_grow_by_members(state, tmp_path):
    for text in (text_of(ROWS[:600]), text_of(ROWS[600:], None)):
        with gzip.open(tmp_path / "log.gz", "at") as file:
            file.write(text)
        result = streamppm.update(state, tmp_path / "log.gz")
    assert_same(result, batch_run(ROWS))


def test_an_error_in_a_new_tail_names_its_line(state, log, tiny_pieces):
    streamppm.update(state, log, threads=3)
    append(log, "1,1,1\n1,1,oops\n")
    with refused("line 603"):
        streamppm.update(state, log)


@pytest.mark.parametrize("repeats", ["check", "sum"])
@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.csv", text_of([(0, 0, 1.0), *ROWS[1:600]]), {}, "has changed"),
        ("a.csv", text_of([*ROWS[:599], (0, 0, 1.0), *ROWS[600:]]), {}, "has changed"),
        ("a.csv", text_of(ROWS[:300]), {}, "has changed"),
        ("b.csv", text_of(ROWS[:590]), {}, "changed or shortened copy"),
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


@pytest.mark.parametrize("kind", ["manifest", "users", "items", "pairs", "cells"])
@pytest.mark.parametrize("harm", ["removed", "cut", "flipped"])
def test_a_damaged_state_is_refused(kind, harm, state):
    streamppm.update(state, table_of(ROWS), repeats="sum")
    path = next(state.glob(f"{kind}*"))
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data[:-9] if harm == "cut" else data)
    if harm == "removed":
        path.unlink()
    before = contents(state)
    with refused("is damaged"):
        streamppm.update(state, table_of(ROWS[:5]))
    assert contents(state) == before


@pytest.mark.parametrize("repeats", ["sum", "mean", "last"])
def test_no_flipped_byte_of_a_cells_file_goes_unnoticed(repeats, tmp_path):
    """A byte that nothing reads, such as one of the writer's name, may change nothing."""
    streamppm.update(before := tmp_path / "before", table_of(ROWS[:4]), repeats=repeats)
    [path] = before.glob("cells-*")
    data, expected, refusals = path.read_bytes(), batch_run(ROWS[:6], repeats=repeats), []
    for at in range(len(data) - 1, 0, -3):
        state = shutil.copytree(before, tmp_path / str(at))
        (state / path.name).write_bytes(
            data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]
        )
        try:
            assert_same(streamppm.update(state, table_of(ROWS[4:6])), expected)
        except streamppm.StreamPPMError as error:
            assert f"{path.name} is damaged" in str(error)
            refusals.append(at)
    assert refusals[0] == len(data) - 1


def test_a_state_of_another_hash_is_refused(state, tmp_path):
    streamppm.update(state, table_of(ROWS))
    manifest = json.loads((state / "manifest.json").read_text()) | {"hash": "xxh3"}
    del manifest["checksum"]
    checksum = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
    (state / "manifest.json").write_text(json.dumps(manifest | {"checksum": checksum}))
    before = contents(state)
    for call in (
        lambda: streamppm.update(state, table_of(ROWS[:1])),
        lambda: streamppm.merge(tmp_path / "out", state),
        lambda: streamppm.estimate(state),
    ):
        with refused("the hash 'xxh3'"):
            call()
    assert contents(state) == before


def test_a_newer_format_is_refused(state):
    streamppm.update(state, table_of(ROWS))
    manifest = json.loads((state / "manifest.json").read_text())
    (state / "manifest.json").write_text(json.dumps(manifest | {"format": 3}))
    with refused("format 3.*Upgrade"):
        streamppm.estimate(state)


@pytest.mark.parametrize("name", ["check", "keep-sampled", "sum", "mean", "last"])
@pytest.mark.parametrize("version", [1, 2])
def test_saved_states_open_and_take_updates(version, name, state):
    """These states must never be written again: they stand for those on users' disks."""
    shutil.copytree(FIXTURES / f"format-{version}" / name, state)
    logs = [FIXTURES / "format-1" / f"day{day}.csv" for day in (1, 2, 3)]
    options = {"repeats": name.split("-")[0], "max_users": 10 if "sampled" in name else None}
    options["spectrum"] = name in ("sum", "mean", "last") or (version, name) == (2, "keep-sampled")
    assert_same(streamppm.estimate(state), streamppm.estimate(logs[:2], **options))
    assert [entry["rows"] for entry in streamppm.history(state)] == [200, 210]
    assert_same(streamppm.update(state, logs), streamppm.estimate(logs, **options))
