"""The prior predictive check, against dense matrices and plain draws."""

import html
import json

import numpy as np
import pyarrow as pa
import pytest
from known_logs import drawn
from oracle import REAL_LOGS, needs_real_logs

import streamppm
from benchmarks.check import passes
from streamppm.estimators.likelihoods.gaussian import GaussianPriors
from streamppm.estimators.likelihoods.poisson import GammaPriors
from streamppm.predictive.priors import GammaPrior
from streamppm.predictive.replicates import Replicates

SIZE = {"users": 200, "items": 150}
SPARSE = GammaPriors(7, GammaPrior.with_shape(0.2, 0.5), GammaPrior.with_shape(1.5, 1))
SHIFTED = GaussianPriors.with_moments(7, (0.8, 0.1), (0.8, 0.3), 0.5, offset=1.25)


def estimated(cells, **options):
    log = pa.table(dict(zip(("user", "item", "value"), cells, strict=True)))
    return streamppm.estimate(log, **options)


def figures(result, column):
    return [getattr(each, column) for each in result.check[:7]]


def described(values):
    quantiles = np.quantile(values, [0.5, 0.9, 0.99], method="inverted_cdf")
    return [values.mean(), values.std(), *quantiles, np.mean(values == 0), np.mean(values == 1)]


def by_name(result):
    return {each.statistic: each for each in result.check}


def plain_draw(priors, users, items, random):
    shapes = [(ids.max() + 1, priors.k) for ids in (users, items)]
    sides = zip((priors.user, priors.item), shapes, strict=True)
    if priors.family == "gamma":
        p, q = (random.gamma(prior.shape, 1 / prior.rate, shape) for prior, shape in sides)
        return random.poisson((p[users] * q[items]).sum(axis=1))
    p, q = (random.normal(prior.mean, prior.variance**0.5, shape) for prior, shape in sides)
    noise_sd = priors.noise_variance**0.5
    return random.normal((p[users] * q[items]).sum(axis=1) - priors.offset, noise_sd)


def warned(result):
    return next((each.message for each in result.warnings if each.code == "prior_misfit"), "")


@pytest.mark.parametrize("priors", [SPARSE, SHIFTED], ids=["gamma", "gaussian"])
def test_replicates_vary_as_those_with_every_factor_drawn_anew(priors):
    random = np.random.default_rng(0)
    users, items = random.integers(40, size=1000), random.integers(30, size=1000)
    logs = Replicates(priors, users, items, 600, random)
    ours = np.array([described(logs.draw(random)) for _ in range(600)])
    plain = np.array([described(plain_draw(priors, users, items, random)) for _ in range(600)])
    assert np.all(np.abs(ours.mean(axis=0) - plain.mean(axis=0)) <= 0.25 * plain.std(axis=0))
    assert ours.std(axis=0) == pytest.approx(plain.std(axis=0), rel=0.2)


@pytest.mark.parametrize("model", ["observed", "original", "hidden_zeros"])
def test_both_columns_describe_the_cells_that_the_advice_assumed(model):
    users, items, values = cells = drawn("F", 6, **SIZE, theta=0.6, log_zeros=False)
    result = estimated(cells, model=model)
    exposed = len(set(users)) * len(set(items)) * result.models[model].theta
    values = np.append(values, np.zeros(round(exposed) - len(values)))
    assert (len(values) > len(users)) == (model != "observed")
    assert figures(result, "statistic") == ["mean", "sd", "median", "p90", "p99", "zeros", "ones"]
    assert figures(result, "log") == pytest.approx(described(values), rel=1e-3)
    ids = np.arange(200_000)
    many = plain_draw(result.advice.priors, ids, ids, np.random.default_rng(0))
    assert figures(result, "predicted") == pytest.approx(described(many), rel=0.1)


def test_nine_logs_in_ten_pass_against_the_priors_that_made_them():
    as_made, as_advised, kept = passes("F", {"users": 80, "items": 60, "theta": 0.3}, runs=20)
    assert as_made >= 0.9 and as_advised >= 0.8 and kept == 1


def test_counts_that_are_noisier_than_poisson_fail():
    for seed in range(4):
        cells = drawn("F", 10, users=400, items=300, theta=0.12, dispersion=1.0, seed=seed)
        assert "pattern that users share" in warned(estimated(cells))


@pytest.mark.parametrize("model", ["observed", "original"])
def test_spreads_are_those_of_the_ids_logarithms(model):
    users, items, values = cells = drawn("F", 6, **SIZE, theta=1, log_zeros=model == "observed")
    found = by_name(estimated(cells, model=model))
    for side, ids in {"user": users, "item": items}.items():
        for name, weights in {"cells": None, "totals": values}.items():
            each, sums = found[f"{side}_{name}"], np.bincount(ids, weights)
            assert each.log == pytest.approx(np.log(sums[sums > 0]).std(), abs=1e-9)
            assert each.predicted == pytest.approx(each.log, rel=0.25, abs=0.02)


def test_even_exposure_is_flagged_where_popularity_is_not_even():
    cells = drawn("A", 5, **SIZE, theta=0.2, long_tail=True)
    assert by_name(estimated(cells, model="original", k=200))["item_cells"].is_outside
    assert not warned(estimated(cells, model="popularity"))


def test_a_large_logs_small_difference_does_not_matter():
    users, items, values = drawn("B", 10, users=1000, items=1000, theta=0.1)
    result = estimated((users, items, values + (values > np.quantile(values, 0.95)) * 8))
    p99 = by_name(result)["p99"]
    assert p99.log > p99.predicted and not warned(result)


def test_a_long_tail_is_flagged_though_its_mean_and_spread_match():
    random = np.random.default_rng(0)
    users, items = np.nonzero(random.random((300, 200)) < 0.2)
    levels = random.normal(size=300)[users] + random.normal(size=200)[items]
    plays = np.ceil(np.exp(5 + 0.7 * levels + random.normal(size=len(users))))
    result = estimated((users, items, plays), model="observed")
    mean, sd, median, *_ = result.check
    assert (mean.predicted, sd.predicted) == pytest.approx((mean.log, sd.log), rel=0.1)
    assert median.is_outside and f"(the log's is {median.log:,.0f})" in warned(result)
    page = html.unescape(result.to_html())
    assert f"<td>median</td><td>{median.log:,.0f}</td>" in page and "the log is outside" in page


def test_whole_stars_are_not_held_against_gaussian_priors():
    users, items, values = drawn("B", 3, **SIZE, theta=0.4, noise_sd=15)
    stars = np.rint(3.4 + (values - values.mean()) / values.std()).clip(1, 5)
    result = estimated((users, items, stars))
    assert by_name(result)["p99"].predicted > by_name(result)["p99"].log == 5 and not warned(result)


def test_what_is_too_rare_for_a_draw_is_not_flagged():
    clicks = drawn("D", 10, **SIZE, theta=1, clicks=True)
    assert not warned(estimated(clicks, shape=(10**6, 10**6), k=10, model="original"))
    users, items, counts = drawn("B", 10, users=400, items=300, theta=0.5)
    counts[0] = 0
    assert not warned(estimated((users, items, counts)))


def test_it_is_seeded_and_null_without_a_panel_or_advice():
    cells = drawn("F", 5, users=300, items=200, theta=0.4)
    checks = [
        estimated([column[::step] for column in cells], threads=threads).to_dict()["check"]
        for step, threads in ((1, 1), (-1, 3))
    ]
    assert json.loads(json.dumps(checks[0], allow_nan=False)) == list(map(pytest.approx, checks[1]))
    assert estimated(cells, spectrum=False).to_dict()["check"] is None
    assert estimated([[1], [1], [0]]).to_dict()["check"] is None


@needs_real_logs
def test_gamma_priors_of_lastfm_are_flagged_and_movielens_is_not():
    result = streamppm.estimate(REAL_LOGS / "lastfm", likelihood="poisson", task="predict", k=32)
    assert "share of zeros" in warned(result)
    mean, sd, median, _, _, zeros, *_ = result.check
    assert not mean.is_outside and not sd.is_outside
    assert (median.log, zeros.log, median.is_outside, zeros.is_outside) == (260, 0, True, True)
    assert (median.predicted, zeros.predicted) == pytest.approx((19, 0.22), rel=0.1)
    for ratings in ("ml-100k", "benchmark/timed/movie-tweetings.parquet"):
        assert not warned(streamppm.estimate(REAL_LOGS / ratings))
