"""Users that outgrow memory are routed through files, and every answer stays the same."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from oracle import assert_same, refused
from states import FIXTURES, assert_describes, contents, frame, sales

import streamppm
from streamppm.mapped import in_nameless_file, release
from streamppm.state.store import read_state

pytestmark = pytest.mark.usefixtures("few_draws", "one_fold")

# Ids that are too large to be packed, and most of them with one row.
ROWS = [(user * 10**10, *rest) for user, *rest in sales(2400, range(6), 0, 1500, 40)]
ROWS.sort(key=lambda row: row[3])


@pytest.fixture
def little_memory(monkeypatch):
    """The answers to compare with are those of runs with room for all."""

    def shrink(most_users=150):
        monkeypatch.setattr("streamppm.accumulators.id_moments.MOST_USERS", most_users)
        monkeypatch.setattr("streamppm.accumulators.id_moments.FEWEST_FILED", 100)
        monkeypatch.setattr("streamppm.accumulators.id_moments.PIECE", 300)
        monkeypatch.setattr("streamppm.accumulators.populations.HELD_CELLS", 30)
        monkeypatch.setattr("streamppm.engine.user_runs.RUN_USERS", 120)
        monkeypatch.setattr("streamppm.engine.chunks.CHUNKS_PER_FILE", 3)
        monkeypatch.setattr("streamppm_connectors.formats.table.BATCH_ROWS", 50)
        monkeypatch.setattr("streamppm_connectors.log.SMALLEST_TASK", 1)

    return shrink


def assert_holds(summary, rows):
    """Against NumPy, user by user."""
    user, _, value, *_ = map(np.array, zip(*rows, strict=True))
    records = np.sort(summary.statistics.users.records, order="key")
    own = [value[user == key] for key in np.unique(user)]
    assert records["key"].tolist() == np.unique(user).tolist()
    assert records["n"].tolist() == list(map(len, own))
    assert records["mean"] == pytest.approx([each.mean() for each in own], rel=1e-12)
    assert records["m2"] == pytest.approx([each.var() * len(each) for each in own], abs=1e-9)


@pytest.mark.parametrize(
    ("threads", "most_users"),
    [(1, 150), (3, 150), (6, 600)],
    ids=["one task", "each task overflows", "only their merge does"],
)
def test_each_users_sums_are_exact(threads, most_users, little_memory, tmp_path):
    expected = streamppm.estimate(frame(ROWS), repeats="keep")
    little_memory(most_users)
    result = streamppm.estimate(frame(ROWS), repeats="keep", threads=threads, temp_dir=tmp_path)
    assert result.summary.statistics.users.is_filed
    assert not os.listdir(tmp_path)
    assert_holds(result.summary, ROWS)
    assert_same(result, expected)


@pytest.mark.parametrize(
    "options",
    [
        {"repeats": "keep", "by": "country"},
        {"repeats": "keep", "window": "4d"},
        {"repeats": "keep", "window": "2d", "by": "country"},
        {"repeats": "last"},
    ],
    ids=str,
)
def test_runs_updates_and_merges_give_the_answer_of_memory(options, little_memory, tmp_path):
    expected = streamppm.estimate(frame(ROWS), **options)
    little_memory()
    results = [streamppm.estimate(frame(ROWS), threads=2, **options)]
    for rows in (ROWS[:900], ROWS[900:1800], ROWS[1800:2300]):
        streamppm.update(tmp_path / "a", frame(rows), **options)
    streamppm.update(tmp_path / "b", frame(ROWS[2300:]), **options)
    results.append(streamppm.merge(tmp_path / "both", tmp_path / "a", tmp_path / "b"))
    results.append(streamppm.update(tmp_path / "a", frame(ROWS[2300:])))
    results.append(streamppm.estimate(tmp_path / "both"))
    for result in results:
        for key, each in result.by_population().items():
            assert_same(each, expected.by_population()[key])
        assert result.summary.statistics.users.is_filed
        assert "by" not in options or result.segments["France"].summary.statistics.users.is_filed


def test_summaries_add_and_travel(little_memory):
    expected = [streamppm.estimate(frame(ROWS), repeats="keep", max_users=n) for n in (None, 200)]
    little_memory()
    first = streamppm.summarize(frame(ROWS[:2000]), repeats="keep")
    for limit, wanted in zip((None, 200), expected, strict=True):
        second = streamppm.summarize(frame(ROWS[2000:]), repeats="keep", max_users=limit)
        assert_same(streamppm.estimate(pickle.loads(pickle.dumps(first)) + second), wanted)
        assert_same(streamppm.estimate(second + first), wanted)


def test_a_join_of_a_filed_shard_and_others_still_merges(little_memory):
    little_memory()
    halves = [[row for row in ROWS if row[0] // 10**10 % 2 == odd] for odd in (0, 1)]
    first, second = (streamppm.summarize(frame(h), repeats="keep").statistics.users for h in halves)
    joined = first.join(second)
    assert first.is_filed
    assert len(joined.merge(second)) == len({row[0] for row in ROWS})


def test_a_state_forgets_and_its_last_result_outlives_its_files(little_memory, state):
    little_memory()
    streamppm.update(state, frame(ROWS), repeats="keep")
    before, [old_file] = streamppm.estimate(state), state.glob("users-*.bin")
    gone = sorted({row[0] for row in ROWS})[::7]
    result = streamppm.forget(state, gone)
    rest = [row for row in ROWS if row[0] not in gone]
    assert (result.forgotten.users, result.log.rows) == (len(gone), len(rest))
    assert result.log.variance == pytest.approx(np.var([row[2] for row in rest]))
    assert not old_file.exists()
    assert_holds(read_state(str(state)).summary, rest)
    assert_holds(before.summary, ROWS)


def test_an_id_that_it_holds_cannot_become_missing(little_memory, state):
    little_memory()
    streamppm.update(state, frame(ROWS), repeats="keep")
    with refused("already counts the user"):
        streamppm.update(state, frame(ROWS[:1]), missing=[str(ROWS[-1][0])])


def test_a_model_trains_on_them(little_memory):
    expected = streamppm.fit(frame(ROWS), repeats="last", k=2)
    little_memory()
    user, item, *_ = zip(*ROWS, strict=True)
    model = streamppm.fit(frame(ROWS), repeats="last", k=2)
    assert model.predict(user, item) == pytest.approx(expected.predict(user, item), abs=1e-3)


@pytest.mark.parametrize("harm", ["removed", "cut", "flipped"])
def test_a_damaged_file_of_users_is_refused(harm, little_memory, state):
    little_memory()
    streamppm.update(state, frame(ROWS), repeats="keep")
    [path] = state.glob("users-*.bin")
    data = bytearray(path.read_bytes())
    data[-20] ^= 1
    path.write_bytes(data[:-32] if harm == "cut" else data)
    if harm == "removed":
        path.unlink()
    before = contents(state)
    with refused(f"is damaged: {path.name}"):
        streamppm.update(state, frame(ROWS[:5]))
    assert contents(state) == before


def test_without_a_scratch_folder_they_stay_in_memory(little_memory, saved):
    little_memory(1000)
    result = streamppm.estimate(frame(ROWS), repeats="keep", threads=1, temp_dir=saved("") / "no")
    assert not result.summary.statistics.users.is_filed
    assert_holds(result.summary, ROWS)


def test_a_saved_state_of_filed_users_opens_and_takes_updates(state):
    shutil.copytree(FIXTURES / "format-8" / "filed-users", state)
    assert_holds(streamppm.estimate(state).summary, ROWS[:600])
    assert_describes(streamppm.update(state, frame(ROWS[600:])), ROWS, by="country", repeats="keep")


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="It reads Linux's /proc.")
def test_pages_that_were_read_are_given_back():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    array = in_nameless_file([np.ones(1 << 20)] * 8, np.float64)
    assert array.sum() == 8 << 20
    before = resident()
    release(array)
    assert before - resident() > 0.9 * array.nbytes
