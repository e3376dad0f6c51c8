"""`verify` tests the advice on the rows that came last."""

import shlex
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import outcome
from drawn_logs import draw_events, lists_by_user, recall_by_hand

import streamppm
from streamppm.errors import InputError, UsageError
from streamppm.evaluation import holdout, search
from streamppm.training.timing.period import Period

pytestmark = pytest.mark.xdist_group("split_by_time")
ROWS, CUT = 6000, 5400
LOG = draw_events(life=15, rows=ROWS, returns=0.4, users=200, items=200)
PAST, LATER = LOG.slice(0, CUT), LOG.slice(CUT)


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(holdout, "_MOST_FOLDS", 1)
    monkeypatch.setattr(search, "MOST_TRIALS", 2)


def verify(log, **options):
    return streamppm.verify(log, **{"k": 8, **options})


def recalls(found):
    return {each["name"]: each["recall_at_20"]["value"] for each in found.to_dict()["trials"]}


def left_out(found):
    return {each["what"]: each["why"] for each in found.to_dict()["left_out"]}


def test_the_latest_rows_are_held_out_and_the_unscored_are_counted():
    found, seen, known = verify(LOG), lists_by_user(PAST), set(PAST["item"].to_pylist())
    rows = zip(LATER["user"].to_pylist(), LATER["item"].to_pylist(), strict=True)
    scorable = [(u, i) for u, i in rows if u in seen and i in known and i not in seen[u]]
    held = found.to_dict()["holdout"]
    assert (held["split"], held["rows"], held["scored_cells"]) == ("time", 600, len({*scorable}))
    assert held["unscored_rows"] == 600 - len(scorable) > 200
    assert (
        f"{600 - len(scorable)} of the 600 held-out rows" in found.to_dict()["verdict"]["message"]
    )
    assert "--include-seen" in str(found) and max(map(len, str(found).splitlines()[3:])) <= 80

    scores = recalls(found)
    [plain] = (score for name, score in scores.items() if name.endswith("no trend"))
    assert scores["the advice"] > 1.2 * plain
    assert scores["recent popularity"] > 1.5 * scores["popularity"]


@pytest.mark.parametrize("include_seen", [False, True])
def test_the_advice_scores_what_fit_on_the_early_rows_does(include_seen):
    found = verify(LOG, include_seen=include_seen)
    advice, als = found.to_dict()["trials"][0], streamppm.estimate(PAST).advice.als
    assert (advice["fit"]["alpha"], advice["fit"]["regularization"]) == (
        als.alpha,
        als.regularization,
    )
    lists = lists_by_user(
        streamppm.fit(PAST, k=8, sweeps=10).recommend_all(include_seen=include_seen)
    )
    expected = recall_by_hand(lists.get, PAST, LATER, include_seen)
    assert advice["recall_at_20"]["value"] == pytest.approx(expected, abs=0.005)
    assert recalls(verify(PAST, test=LATER, include_seen=include_seen)) == recalls(found)


def test_the_users_own_most_frequent_items_are_a_baseline():
    own, users = lists_by_user(PAST), Counter(i for x in lists_by_user(PAST).values() for i in {*x})

    def most_frequent(user):
        return sorted(users, key=lambda item: (-own[user].count(item), -users[item]))

    expected = recall_by_hand(most_frequent, PAST, LATER, include_seen=True)
    found = recalls(verify(LOG, include_seen=True))
    assert found["own most frequent"] == pytest.approx(expected, abs=0.005)  # ties share places


def test_with_few_known_users_it_splits_by_hash_unless_told():
    user = LOG["user"].to_numpy()
    log = LOG.set_column(
        0, "user", pa.array(np.where((np.arange(ROWS) >= CUT) & (user > 30), user + 999, user))
    )
    found = verify(log)
    assert found.to_dict()["holdout"]["split"] == "hash"
    assert "known users" in left_out(found)["a split by time"] and "the half-life" in left_out(
        found
    )
    assert verify(log, split="time").to_dict()["holdout"]["split"] == "time"


def test_where_the_trend_misleads_the_pick_goes_without_it(tmp_path, monkeypatch):
    """The test rows come from all of the log's past, and do not say so."""
    monkeypatch.chdir(tmp_path)
    log = draw_events(life=15, rows=ROWS, users=200, items=200)
    is_tested = np.arange(ROWS) % 5 == 0
    pq.write_table(log.filter(~is_tested), "log.parquet")
    pq.write_table(log.filter(is_tested).drop_columns("timestamp"), "test.parquet")
    printed = outcome("verify log.parquet --test test.parquet -k 8 --out saved")["out"]
    [command] = (line for line in printed.splitlines() if line.startswith("  streamppm fit"))
    assert "--half-life none" in command
    outcome(shlex.join([*shlex.split(command)[1:], "--out", "again"]))
    saved, again = map(streamppm.load_model, ("saved", "again"))
    assert saved.recommend_all().equals(again.recommend_all())
    assert (
        "fit_for_now"
        not in outcome("verify log.parquet --test test.parquet -k 8 --export implicit")["out"]
    )


def test_a_test_log_from_the_same_days_is_scored_with_no_adjustment():
    is_tested = np.arange(ROWS) % 5 == 0
    log, test = LOG.filter(~is_tested), LOG.filter(is_tested)
    found = verify(log, test=test)
    assert (
        recalls(found)["the advice"] == recalls(verify(log, test=test, time="none"))["the advice"]
    )
    assert "the half-life" in left_out(found) and "half_life" not in found.fit_options


def test_strays_are_trained_on_and_two_dates_can_be_split():
    times, place = LOG["timestamp"].to_numpy(), LOG.column_names.index("timestamp")

    def held_out(times):
        log = LOG.set_column(place, "timestamp", pa.array(times))
        return verify(log, split="time").to_dict()["holdout"]["rows"]

    assert held_out(np.where(np.arange(ROWS) % 10, times, 4_102_444_800)) == 540
    assert held_out(np.where(np.arange(ROWS) < 5000, times[0], times[-1])) == 1000


def test_include_seen_needs_lists_and_a_future():
    with pytest.raises(UsageError, match="Drop --split hash"):
        verify(LOG, include_seen=True, split="hash")
    with pytest.raises(InputError, match="have no times"):
        verify(LOG.drop_columns("timestamp"), include_seen=True)
    with pytest.raises(UsageError, match="Give --task rank"):
        verify(LOG, include_seen=True, task="predict")


def test_a_moment_is_never_cut_and_strays_are_not_the_end():
    def period(times):
        return Period.of([lambda: (times, times, times, times)], len(times))

    assert period(np.arange(100)[::-1]).without_latest(0.1).end == 89
    assert period(np.arange(100) // 22).without_latest(0.1).end == 3
    assert period(np.append(np.arange(100), 10**17)).end == 99
    assert period(np.append(np.arange(100), 10**16)).end == 10**16  # a pause of four months
    assert period(np.zeros(100, int)) is None
