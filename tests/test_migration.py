"""States of earlier formats open whole, and refuse only what their old keys would spoil."""

import hashlib
import json
import shutil
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from oracle import codes, refused, table_of, text_of
from states import FIXTURES, contents

import streamppm
from streamppm.state.ledger.entries import Entry

pytestmark = pytest.mark.usefixtures("few_draws", "one_fold")
SAVED = sorted(path.parent for path in FIXTURES.glob("**/manifest.json"))
# The users of format-2/uuids, whose release took their bytes for text.
HELD = pa.array([bytes([32 * (n % 2), *range(n, n + 15)]) for n in range(6)], pa.uuid())
STRANGERS = pa.array([uuid.UUID(int=n + 1).bytes for n in range(6)], pa.uuid())


def name_of(folder):
    return str(folder.relative_to(FIXTURES))


def ratings_of(users, item=3):
    return pa.table({"user": users, "item": [item] * len(users), "rating": [4] * len(users)})


def copy_of(name, folder):
    return shutil.copytree(FIXTURES / name, folder)


@pytest.mark.parametrize("saved", SAVED, ids=name_of)
def test_a_state_opens_unchanged_and_its_next_update_converts_it(saved, state, tmp_path):
    before = contents(shutil.copytree(saved, state))
    opened, history = streamppm.estimate(state), streamppm.history(state)
    assert contents(state) == before
    assert opened.log.rows == history[-1]["rows"]
    assert [entry["update"] for entry in history] == list(range(1, len(history) + 1))
    today = streamppm.history(FIXTURES / "format-5" / "sum")[-1]
    for entry in history:
        assert entry.keys() == today.keys()
        assert (entry["advice"] or today["advice"]).keys() == today["advice"].keys()

    (nothing := tmp_path / "empty.csv").touch()
    assert streamppm.update(state, nothing).change.rows == 0
    assert json.loads((state / "manifest.json").read_text())["format"] == 8
    assert (streamppm.estimate(state).log, streamppm.history(state)) == (opened.log, history)


@pytest.mark.parametrize("harm", ["removed", "flipped"])
def test_an_old_table_is_checked_by_its_own_checksum(harm, state):
    [path] = copy_of("format-2/check", state).glob("users-*")
    path.write_bytes(path.read_bytes().replace(b"parquet-cpp", b"parquet-cxx"))
    if harm == "removed":
        path.unlink()
    with refused(f"is damaged: {path.name}"):
        streamppm.estimate(state)


def test_ids_that_a_state_holds_under_old_keys_are_refused(state, tmp_path):
    copy_of("format-2/uuids", state)
    pq.write_table(ratings_of(HELD), log := tmp_path / "log.parquet")
    streamppm.update(newer := tmp_path / "newer", log)
    for rows in (6, 12):  # the second time, it has been converted
        before = contents(state)
        for call in (
            lambda: streamppm.update(state, log),
            lambda: streamppm.forget(state, HELD[:1]),
            lambda: streamppm.merge(tmp_path / "both", state, newer),
            lambda: streamppm.merge(tmp_path / "both", newer, state),
        ):
            with refused(f"{state} .* took ids stored as bytes for text.*Build a new state"):
                call()
        assert contents(state) == before
        result = streamppm.update(state, ratings_of(STRANGERS, item=rows))
        assert (result.log.rows, result.log.users) == (rows + 6, 12)
    assert streamppm.forget(state, STRANGERS[:2]).forgotten.users == 2


def test_a_merged_state_is_guarded_as_its_parts_were(state, tmp_path):
    streamppm.update(tmp_path / "text", ratings_of([b"ann", b"bob"]))
    streamppm.merge(state, tmp_path / "text", FIXTURES / "format-2" / "uuids")
    with refused("would not know these users again"):
        streamppm.update(state, ratings_of(HELD))


@pytest.mark.parametrize("name", ["format-1/sum", "format-2/keep-sampled"])
def test_bytes_that_are_plainly_text_are_the_same_users(name, state):
    before = streamppm.estimate(copy_of(name, state)).log
    after = streamppm.update(state, ratings_of([b"013", b"user-21"], item="new")).log
    assert (after.rows, after.users) == (before.rows + 2, before.users)


def test_a_sample_of_users_cannot_show_that_bytes_are_new(state):
    with refused("would not know these users again"):
        streamppm.update(copy_of("format-2/keep-sampled", state), ratings_of(STRANGERS))


def test_dates_in_digits_are_refused_where_they_were_taken_for_epochs(state, tmp_path):
    """The fixture's one cell is a 5 of 20240301, which a row of February must not replace."""
    before = contents(copy_of("format-2/digit-dates", state))
    streamppm.update(tmp_path / "newer", late := table_of([(1, 1, 1, 20240201)]), repeats="last")
    with refused("took times like 20240131 for epochs.*Build a new state"):
        streamppm.update(state, late)
    with refused("took times like 20240131 for epochs"):
        streamppm.merge(tmp_path / "both", tmp_path / "newer", state)
    assert contents(state) == before
    assert streamppm.update(state, table_of([(2, 1, 1, 1_710_000_000)])).log.mean == 3


def test_dates_in_digits_may_follow_real_times(state):
    before = streamppm.estimate(copy_of("format-2/last", state)).log
    rows = [("new", 1, 5, 20240301), ("new", 1, 1, 20240201)]
    assert streamppm.update(state, table_of(rows)).log.cells == before.cells + 1


def test_a_state_that_took_rounded_ids_goes_on_warning_of_them(state):
    path = copy_of("format-1/check", state) / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["log"]["irregular"]["rounded"] = 3
    del manifest["checksum"]
    checksum = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
    path.write_text(json.dumps(manifest | {"checksum": checksum}))
    assert "rounded_ids" in codes(streamppm.update(state, FIXTURES / "format-1" / "day3.csv"))
    assert "rounded_ids" in codes(streamppm.estimate(state))


def test_an_old_file_that_grows_is_not_taken_for_its_new_rows_alone(state, saved, monkeypatch):
    """A file of three rows would be too short for another to be known as its continuation."""
    rows = [(user, 1, 3) for user in range(200)]
    with monkeypatch.context() as patch:
        whole = Entry.saved
        patch.setattr(Entry, "saved", lambda entry: whole(entry) | {"print": None, "ends": None})
        streamppm.update(state, saved(text_of(rows[:100])))
    streamppm.update(state, saved(text_of(rows[:103])))
    assert streamppm.update(state, saved(text_of(rows), "longer.csv")).log.rows == 200
