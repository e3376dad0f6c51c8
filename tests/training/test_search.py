"""How `verify` searches for a ranker, and what it holds out."""

import shlex

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from commands import outcome
from drawn_logs import draw_clicks, draw_ratings, table_of

import streamppm
from streamppm import verify
from streamppm.errors import InputError, StateError, UsageError
from streamppm.estimators import als
from streamppm.evaluation import holdout
from streamppm.training.trainers.ials import WeightedALS

CELLS = draw_clicks()
LOG = table_of(CELLS[:2])
TIMES = np.random.default_rng(0).permutation(len(LOG))
IS_LATE = np.argsort(np.argsort(TIMES)) >= round(0.9 * len(LOG))


@pytest.fixture(autouse=True)
def one_fold(monkeypatch):
    monkeypatch.setattr(holdout, "_MOST_FOLDS", 1)


def codes(verification):
    return [warning.code for warning in verification.warnings]


def recall_of(options, training, held_out):
    """By the public interface alone."""
    model, wanted = streamppm.fit(training, **options), {}
    users, items = (set(training[side].to_pylist()) for side in ("user", "item"))
    for cell in held_out.to_pylist():
        if cell["user"] in users and cell["item"] in items:
            wanted.setdefault(cell["user"], set()).add(cell["item"])
    return np.mean([len(own & {*model.recommend(user)}) / len(own) for user, own in wanted.items()])


def test_it_climbs_from_bad_advice_to_what_good_advice_gives(monkeypatch):
    training, test = LOG.filter(~IS_LATE), LOG.filter(IS_LATE)
    good = recall_of({"task": "rank"}, training, test)
    monkeypatch.setattr(als, "SHARE_OF_EDGE", 0.1)
    assert recall_of({"task": "rank", "k": 3}, training, test) < 0.8 * good
    found = verify(training, k=3)
    assert found.verdict == "better_setting"
    assert recall_of(found.fit_options, training, test) > 0.96 * good


def test_a_score_that_still_rises_at_the_last_k_is_reported(monkeypatch):
    monkeypatch.setattr(WeightedALS, "most_k", 4)
    found = verify(LOG, k=2)
    assert (found.fit_options["k"], codes(found)) == (4, ["still_rising"])
    assert found.to_dict()["left_out"][0]["what"] == "K above 4"


def test_each_k_has_its_score_and_its_cost(tmp_path):
    found = verify(LOG, out=tmp_path)
    trials = {each["fit"]["k"]: each for each in found.to_dict()["trials"] if each["fit"]}
    model = streamppm.load_model(tmp_path)
    assert len(trials) >= 4 and "still_rising" not in codes(found)
    assert all(
        each["seconds"] > 0 and 0 < each["ndcg_at_20"]["value"] < 1 for each in trials.values()
    )
    log = model.to_dict()["log"]
    assert trials[model.k]["megabytes"] == (log["users"] + log["items"]) * model.k * 4 / 1e6
    lines = str(found).splitlines()
    assert all(any(line.split()[:1] == [str(k)] and "MB" in line for line in lines) for k in trials)
    assert max(len(line) for line in lines if "streamppm fit" not in line) <= 80


def test_the_printed_command_trains_the_saved_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyarrow.csv.write_csv(LOG.rename_columns(["who is", "item"]), "it's; *.csv")
    flags = ["it's; *.csv", "--user", "who is", "--where", "item != 7", "-k", "4", "--seed", "3"]
    printed = outcome(shlex.join(["verify", *flags, "--max-users", "300", "--out", "saved"]))["out"]
    command = next(line for line in printed.splitlines() if line.startswith("  streamppm fit"))
    assert outcome(command.removeprefix("  streamppm ") + " --out again")["status"] == 0
    saved, again = map(streamppm.load_model, ("saved", "again"))
    assert saved.to_dict()["log"]["cells"] == np.sum(CELLS[1] != 7)
    assert np.array_equal(saved.predict(*CELLS[:2]), again.predict(*CELLS[:2]))


def test_a_test_log_and_a_split_by_time_score_the_cells_that_they_name():
    training, test = LOG.filter(~IS_LATE), LOG.filter(IS_LATE)
    by_file = verify(training, test=test).to_dict()
    timed = LOG.append_column("timestamp", pa.array(1_600_000_000 + TIMES))
    by_time = verify(timed, split="time").to_dict()
    assert (by_file["holdout"]["split"], by_time["holdout"]["split"]) == ("test", "time")
    assert by_file["trials"][-1] == by_time["trials"][-2]  # popularity
    advice = by_file["trials"][0]
    expected = recall_of({**advice["fit"], "sweeps": WeightedALS.trial_sweeps}, training, test)
    assert advice["recall_at_20"]["value"] == pytest.approx(expected, abs=0.003)


def test_test_cells_that_are_trained_on_are_not_scored():
    log = table_of(draw_ratings(users=100, items=60)[0])
    found = verify(log.slice(0, 1500), test=log.slice(1400), k=1)
    assert found.to_dict()["holdout"]["scored_cells"] == len(log) - 1500
    assert "100 held-out cells were not scored" in repr(found)


def test_a_samples_setting_is_carried_to_the_whole_log(monkeypatch):
    monkeypatch.setattr(holdout, "MOST_CELLS", len(LOG) // 4)
    penalties = []
    start = WeightedALS.start
    monkeypatch.setattr(
        WeightedALS, "start", lambda self: (penalties.append(self.setting.priors), start(self))
    )
    found, advised = verify(LOG), streamppm.estimate(LOG).advice.als
    assert "sampled_users" in codes(found)
    assert found.to_dict()["trials"][0]["fit"]["regularization"] == advised.regularization
    assert penalties[0].user.regularization < 0.85 * advised.regularization
    assert found.fit_options["k"] >= advised.factors
    assert not verify(LOG, all_users=True).to_dict()["holdout"]["sampled"]


def test_counts_under_predict_are_judged_by_their_values():
    random = np.random.default_rng(0)
    rates = random.gamma(1, 3, (150, 3)) @ random.gamma(1, 3, (3, 80))
    users, items = np.nonzero(random.random(rates.shape) < 0.4)
    log = table_of((users, items, 1 + random.poisson(rates[users, items])))
    verdict = verify(log, task="predict").to_dict()["verdict"]
    assert (verdict["metric"], verdict["fit"]["absent"]) == ("rmse", "missing")
    unasked = verify(log, k=3).to_dict()["trials"][0]
    assert unasked["fit"] == {"method": "poisson", "k": 3, "absent": "missing"}
    predicted = streamppm.fit(log, task="predict").predict(users, items)
    assert predicted.mean() == pytest.approx(1 + rates[users, items].mean(), rel=0.02)


@pytest.mark.parametrize(
    ("log", "options", "error", "message"),
    [
        (LOG, {"split": "time"}, InputError, "Name one with --time"),
        (LOG.append_column("time", [[5] * len(LOG)]), {"split": "time"}, InputError, "same time"),
        (
            [LOG.append_column("time", [TIMES]), LOG],
            {"split": "time"},
            InputError,
            "time",
        ),
        (LOG, {"split": "random"}, UsageError, "one of hash, time"),
        (LOG, {"split": "hash", "test": LOG}, UsageError, "Give one"),
        (LOG, {"all_users": True, "max_users": 50}, UsageError, "Give one"),
        (LOG, {"test": LOG}, InputError, "also trained on"),
        (LOG, {"test": table_of((CELLS[0] + 999, CELLS[1]))}, InputError, "ids and the columns"),
        (table_of(draw_ratings()[0]), {"test": LOG}, InputError, "column of values"),
        ("no-such-log.csv", {"out": __file__}, StateError, "already exists"),
    ],
)
def test_a_hold_out_that_would_mislead_is_refused(log, options, error, message):
    with pytest.raises(error, match=message):
        verify(log, **options)
