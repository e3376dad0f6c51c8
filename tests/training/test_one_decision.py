"""Every command follows one decision of the task and the likelihood, and lists make sense."""

import re

import numpy as np
import pyarrow as pa
import pytest
from commands import FIXTURES, outcome
from drawn_logs import cells_of, draw_clicks, draw_counts, draw_ratings, table_of, write_log
from oracle import codes

import streamppm
from streamppm.estimators.kinds import kind_of

USERS, ITEMS, PLAYS = draw_clicks()
RANDOM = np.random.default_rng(0)
HOURS = RANDOM.lognormal(1, 1, len(USERS)).round(1) + 0.1
IS_PURCHASE = RANDOM.random(len(USERS)) < 0.35
COUNTS = draw_counts(users=120, items=60, mean=1)[0]
LOGS = {
    "clicks": ("ials", (USERS, ITEMS)),
    "hours": ("ials", (USERS, ITEMS, HOURS)),
    "ratings": ("bayesian", draw_ratings(users=120, items=60, density=0.5)[0]),
    "counts": ("poisson", cells_of(COUNTS, COUNTS >= 0)),
}
pytestmark = pytest.mark.usefixtures("few_draws")


@pytest.mark.parametrize("name", LOGS)
def test_fit_and_verify_start_from_what_estimate_advises(name):
    method, log = LOGS[name][0], table_of(LOGS[name][1])
    advice, model = streamppm.estimate(log).advice, streamppm.fit(log, sweeps=1).to_dict()
    first = streamppm.verify(log, k=2).to_dict()["trials"][0]["fit"]
    assert model["method"] == first["method"] == method
    assert (advice.task == "rank") == (method == "ials")
    if als := advice.als:
        trained = model["k"], model["alpha"], model["priors"]["user"]["regularization"]
        assert trained == (als.factors, als.alpha, als.regularization)
    else:
        assert model["priors"]["family"] == advice.priors.family


def test_the_default_lists_of_hours_played_beat_popularity():
    held = np.arange(len(USERS)) % 5 == 0
    lists = streamppm.fit(table_of((USERS[~held], ITEMS[~held], HOURS[~held]))).recommend_all()
    wanted = set(zip(USERS[held], ITEMS[held], strict=True))
    found = wanted & set(zip(lists["user"].to_pylist(), lists["item"].to_pylist(), strict=True))
    popular = np.argsort(-np.bincount(ITEMS[~held]))
    by_popularity = {
        (user, item)
        for user in set(USERS)
        for item in popular[~np.isin(popular, ITEMS[~held & (user == USERS)])][:20]
    }
    assert len(found) > 1.5 * len(wanted & by_popularity)


@pytest.mark.parametrize(
    ("option", "method"),
    [
        ({"log1p": True}, "poisson"),
        ({"covariance": "full"}, "adaptive"),
        ({"offset": 1}, "bayesian"),
    ],
)
def test_an_option_of_other_methods_chooses_one_that_takes_it(option, method):
    assert streamppm.fit(table_of(LOGS["hours"][1]), k=2, sweeps=1, **option).method == method


@pytest.mark.parametrize("task", [None, "rank"])
@pytest.mark.parametrize("weights", [(1, 5), (1, 3), (0.33, 1), (1, 20)])
def test_the_weights_of_events_are_used(weights, task):
    log = table_of((USERS, ITEMS, np.take(weights, IS_PURCHASE)))
    model = streamppm.fit(log, task=task, k=32)
    unweighted = streamppm.fit(table_of((USERS, ITEMS)), k=32)
    gains = model.predict(USERS, ITEMS) - unweighted.predict(USERS, ITEMS)
    assert (model.method, model.to_dict()["weighted"]) == ("ials", True)
    assert gains[IS_PURCHASE].mean() > 0.005 > 0 > gains[~IS_PURCHASE].mean()


@pytest.mark.parametrize(
    ("column", "shares", "kind"),
    [
        ("rating", {1: 55, 2: 5, 3: 5, 4: 10, 5: 25}, "ratings"),
        ("value", {1: 55, 2: 5, 3: 5, 4: 10, 5: 25}, "ratings"),
        ("rating", {1: 55, 2: 30, 3: 15}, "ratings"),
        ("value", {1: 22, 5: 78}, "ratings"),
        ("score", {1: 20, 2: 20, 4: 30, 5: 30}, "ratings"),
        ("value", {1: 55, 2: 30, 3: 15}, "weights"),
        ("value", {1: 70, 3: 20, 10: 10}, "weights"),
        ("rating", {1: 65, 5: 35}, "weights"),
        ("weight", {0: 20, 1: 50, 5: 30}, "weights"),
        ("weight", {-1: 20, 1: 50, 5: 30}, "weights"),
        ("weight", {1: 40, 2.333: 10, 3: 20, 3.667: 10, 4: 5, 4.2: 5, 5: 10}, "weights"),
    ],
)
def test_weights_are_told_from_ratings(column, shares, kind):
    values = np.resize(np.repeat([*shares], [*shares.values()]), len(USERS))
    summary = streamppm.summarize(pa.table({"user": USERS, "item": ITEMS, column: values}))
    assert kind_of(summary) == kind


@pytest.mark.parametrize("values", [(), (PLAYS[:150] - 1,)], ids=["clicks", "counts"])
def test_a_log_that_is_too_small_for_k_has_the_als_settings_of_fit(values):
    log = table_of((USERS[:150], ITEMS[:150], *values))
    als = streamppm.estimate(log, task="rank").advice.als
    model = streamppm.fit(log, task="rank").to_dict()
    assert (model["k"], model["alpha"]) == (als.factors, als.alpha)


def test_a_likelihood_that_the_method_does_not_train_is_refused():
    with pytest.raises(streamppm.StreamPPMError, match="poisson does not train --likelihood"):
        streamppm.fit(table_of(LOGS["hours"][1]), likelihood="gaussian", log1p=True)


def test_rows_without_values_are_ranked_even_if_they_show_no_factors():
    result = streamppm.estimate(table_of(RANDOM.integers(300, size=(2, 20_000))))
    assert "no_factors" in codes(result)
    assert result.advice.task == "rank" and result.advice.als


def test_a_ranking_report_opens_with_als_and_has_k_hat_but_no_priors():
    result = streamppm.estimate(table_of((USERS, ITEMS, PLAYS**3)), task="rank")
    als, text, page = result.advice.als, str(result), result.to_html()
    assert text.startswith(f"Use ALS with {als.factors} factors, alpha {als.alpha:g} and ")
    assert all(name in text and name in page for name in result.models)
    assert not re.search("prior|Gamma", text + " ".join(codes(result)))


def test_users_without_clicks_get_popular_items_and_never_one_that_nobody_clicked(tmp_path):
    rows = [(f"u{user}", "banner", 0) for user in range(40)] + [("idle", "a0", 0)]
    rows += [(f"u{user}", "hit", 1) for user in range(30)]
    rows += [(f"u{user}", f"a{(user + step) % 12}", 1) for user in range(40) for step in range(4)]
    log = write_log(tmp_path / "log.csv", zip(*rows, strict=True))
    streamppm.fit(log, task="rank", out=tmp_path / "model")
    model = streamppm.load_model(tmp_path / "model")
    with pytest.warns(UserWarning, match="newcomer"):
        firsts = model.recommend_all(1, ["newcomer", "idle"])
    assert firsts["item"].to_pylist() == ["hit", "hit"]
    assert firsts["score"].to_pylist() == pytest.approx([30 / 41] * 2)
    assert "banner" not in model.recommend("idle", 99) + model.recommend("newcomer", 99)


def test_a_model_of_format_2_opens():
    model = streamppm.load_model(FIXTURES / "model-format-2")
    with pytest.warns(UserWarning, match="newcomer"):
        lists = model.recommend_all(9, ["newcomer"])
    assert lists["item"].to_pylist() == ["hit", "rare"]
    assert lists["score"].to_pylist() == pytest.approx([2 / 3, 1 / 3])


def test_a_state_remembers_its_task(tmp_path):
    stars, state = table_of(LOGS["ratings"][1]), tmp_path / "state"
    assert streamppm.update(state, stars[:2000], task="rank").advice.task == "rank"
    assert streamppm.update(state, stars[2000:], batch_id="b").advice.task == "rank"
    assert streamppm.estimate(state, task="predict").advice.task == "predict"
    assert streamppm.estimate(state).advice.task == "rank"
    assert streamppm.merge(tmp_path / "merged", state).advice.task == "rank"
    change = streamppm.update(state, stars[2000:], batch_id="b", task="predict").change
    assert (change.rows, change.retrain) == (0, True)
    assert streamppm.estimate(state).advice.task == "predict"
    assert streamppm.history(state)[-1]["advice"]["task"] == "predict"


def test_weights_stay_weights_when_they_come_to_look_like_ratings(tmp_path):
    values = np.append(np.resize([1, 1, 1, 1, 2, 2, 3], 4000), np.full(len(USERS) - 4000, 2))
    log = table_of((USERS, ITEMS, values))
    assert streamppm.estimate(log).advice.task == "predict"
    for night in (log[:4000], log[4000:]):
        assert "weighs more" in str(streamppm.update(tmp_path, night))


def test_the_default_task_of_a_state_and_of_its_segments_does_not_flip(tmp_path):
    clicks = table_of((USERS, ITEMS, HOURS.round() + 1))
    zeros = table_of((USERS[:50] + 1000, ITEMS[:50], np.zeros(50)))
    nights = [each.append_column("shop", pa.repeat("a", len(each))) for each in (clicks, zeros)]
    assert streamppm.estimate(pa.concat_tables(nights)).advice.task == "predict"
    for night in nights:
        result = streamppm.update(tmp_path, night, by="shop")
        assert result.advice.task == result.segments["a"].advice.task == "rank"


@pytest.mark.parametrize(
    "name", [str, "song {}".format, "1234567890123{:03}".format], ids=["small", "text", "large"]
)
def test_dominant_ids_are_named(name, tmp_path):
    plays = np.where(ITEMS[-1] == ITEMS, 10_000, PLAYS)
    log = write_log(tmp_path / "log.csv", (USERS, map(name, ITEMS), plays))
    warnings = outcome(f"estimate {log} --likelihood poisson --json")["out"]["warnings"]
    (message,) = (each["message"] for each in warnings if each["code"] == "dominant_ids")
    assert re.search(rf"1 item carries \d+% of the variance: {name(ITEMS[-1])}\.", message)
    assert message in str(streamppm.fit(log, "poisson", sweeps=1).to_dict()["warnings"])


def test_a_forgotten_segment_leaves_no_default_task_under_its_name(tmp_path):
    log = table_of((USERS, ITEMS, HOURS))
    log = log.append_column("shop", pa.array(np.where(USERS < 200, "closed", "open")))
    streamppm.update(tmp_path, log, by="shop", repeats="sum")
    assert "=closed" in (tmp_path / "manifest.json").read_text()
    streamppm.forget(tmp_path, list(range(200)))
    assert "=closed" not in (tmp_path / "manifest.json").read_text()
