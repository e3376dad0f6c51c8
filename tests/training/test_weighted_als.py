"""Weighted ALS and its advice, against plain NumPy."""

import numpy as np
import pytest
from drawn_logs import draw_clicks, table_of

import streamppm
from streamppm.errors import InputError, UsageError
from streamppm.training.conjugate import improve_rows

CLICKS = draw_clicks()


def codes(model):
    return [warning["code"] for warning in model.to_dict()["warnings"]]


def test_enough_steps_solve_each_row_exactly():
    random = np.random.default_rng(0)
    other = np.linalg.qr(random.normal(size=(30, 5)))[0] * [3, 2, 1, 0.5, 0.1]
    weights = random.uniform(0.5, 9, (12, 30)) * (random.random((12, 30)) < 0.7)
    logged = random.random(weights.shape) < np.linspace(0, 1, 12)[:, None]
    starts = np.append(0, logged.sum(axis=1).cumsum())
    singles = (x.astype(np.float32) for x in (weights[logged], other, (other**2).sum(axis=0) + 0.7))
    vectors = random.normal(size=(12, 5)).astype(np.float32)
    improve_rows(starts, np.nonzero(logged)[1].astype(np.int32), *singles, 8, vectors)
    for vector, clicks in zip(vectors, weights * logged, strict=True):
        system = other.T * np.where(clicks > 0, clicks, 1) @ other + 0.7 * np.eye(5)
        assert vector == pytest.approx(np.linalg.solve(system, clicks @ other), abs=1e-4)


def test_with_alpha_1_it_is_the_soft_thresholded_svd():
    users, items = (np.unique(side, return_inverse=True)[1] for side in CLICKS[:2])
    table = np.zeros((users.max() + 1, items.max() + 1))
    table[users, items] = 1
    left, lengths, right = np.linalg.svd(table, full_matrices=False)
    expected = left[:, :12] * (lengths[:12] - 4) @ right[:12]
    model = streamppm.fit(
        table_of((users, items)), "ials", k=12, alpha=1, regularization=4, sweeps=80
    )
    assert model.predict(users, items) == pytest.approx(expected[users, items], abs=0.01)


@pytest.mark.parametrize("alpha", [1, 10, 100])
def test_the_edge_is_near_the_largest_singular_value_of_noise(alpha):
    random = np.random.default_rng(0)
    chance = -np.expm1(-0.03 * np.outer(*(random.lognormal(0, 0.5, n) for n in (600, 400))))
    clicked = random.random(chance.shape) < chance
    score = alpha * chance / (1 + (alpha - 1) * chance)
    residuals = np.where(clicked, alpha * (1 - score), -score)
    clicks = streamppm.estimate(table_of(np.nonzero(clicked)), spectrum=False).clicks
    assert clicks.noise_edge(alpha) == pytest.approx(np.linalg.norm(residuals, 2), rel=0.2)


def test_the_advice_holds_als_for_ranking_alone_and_fit_trains_it():
    log = table_of(CLICKS)
    als = streamppm.estimate(log, task="rank").to_dict()["advice"]["als"]
    used = streamppm.fit(log, task="rank").to_dict()
    assert used["method"] == "ials"
    assert als == {
        "factors": used["k"],
        "regularization": used["priors"]["user"]["regularization"],
        "alpha": used["alpha"],
    }
    assert streamppm.estimate(log, task="predict").to_dict()["advice"]["als"] is None
    assert streamppm.estimate(log, task="rank", k=7).advice.als.factors == 7


def test_a_sample_of_users_gives_the_whole_logs_setting():
    whole, sampled = (
        streamppm.estimate(table_of(CLICKS), task="rank", max_users=n).advice.als
        for n in (None, 200)
    )
    assert sampled.alpha == pytest.approx(whole.alpha, rel=0.15)
    assert sampled.regularization == pytest.approx(whole.regularization, rel=0.15)


def test_lambda_follows_a_given_alpha():
    low, high = (
        streamppm.fit(table_of(CLICKS), "ials", alpha=alpha, sweeps=1).to_dict()["priors"]["user"]
        for alpha in (2, 50)
    )
    assert 3 < high["regularization"] / low["regularization"] < 25


def test_ratings_rank_by_who_rated_what_and_a_model_of_values_warns():
    stars = np.random.default_rng(0).integers(1, 6, len(CLICKS[0]))
    log = table_of((*CLICKS[:2], stars))
    ranker, of_clicks = streamppm.fit(log, task="rank"), streamppm.fit(table_of(CLICKS[:2]), "ials")
    assert ranker.recommend(3) == of_clicks.recommend(3)
    assert "not_for_ranking" in codes(streamppm.fit(log, task="rank", absent="missing", sweeps=1))
    assert "not_for_ranking" in codes(streamppm.fit(log, "pmf", task="rank", sweeps=1))
    predictor = streamppm.fit(log, task="predict", sweeps=6)
    assert predictor.method == "bayesian"
    assert "not_for_ranking" not in codes(ranker) + codes(predictor)


def test_a_value_of_0_or_less_is_seen_and_no_click():
    users, items, _ = CLICKS
    values = np.where(np.arange(len(users)) % 4, 1, -1)
    setting = {"k": 8, "alpha": 5, "regularization": 8, "sweeps": 60}
    model = streamppm.fit(table_of((users, items, values)), "ials", **setting)
    clicks = streamppm.fit(table_of((users[values > 0], items[values > 0])), "ials", **setting)
    pairs = users[values > 0], items[values > 0]
    assert np.abs(model.predict(*pairs) - clicks.predict(*pairs)).mean() < 0.02
    assert items[0] not in model.recommend(users[0], 999)
    assert "about 25% of the cells" in str(model.to_dict()["warnings"])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"regularization": 1e5}, InputError, "shrank to zero"),
        ({"alpha": 1e300}, InputError, "broke down"),
        ({"task": "predict"}, UsageError, "predicts no values"),
        ({"user_prior": (0, 1)}, UsageError, "takes no priors"),
        ({"log1p": True}, UsageError, "--method poisson"),
    ],
)
def test_a_useless_setting_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        streamppm.fit(table_of(CLICKS), "ials", **options)


def test_what_ranking_leaves_out_or_doubles_is_said_with_or_without_advice():
    users, items, _ = CLICKS
    stars = np.random.default_rng(0).normal(1, 4, len(users))
    for spectrum in (True, False):
        result = streamppm.estimate(table_of((users, items, stars)), task="rank", spectrum=spectrum)
        assert result.clicks.clicks == pytest.approx(sum(stars > 0), rel=0.03)
        assert "not_clicks" in [warning.code for warning in result.warnings]
    twice = [table_of(CLICKS)] * 2
    assert "repeated_clicks" in codes(streamppm.fit(twice, "ials", repeats="keep", sweeps=1))
