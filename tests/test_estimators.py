import json
import re

import numpy as np
import pytest
from oracle import codes, random_rows, refused, table_of
from scipy import integrate, stats

import streamppm
from streamppm.estimators import exposure, matching
from streamppm.estimators.hidden_zeros import chance_of_nonzero
from streamppm.estimators.likelihoods import priors_like
from streamppm.predictive.forward import expose, predict
from streamppm.predictive.priors import PAPER_PRIORS
from streamppm.predictive.simulation import Simulation


def relevance_of(prior, k, noise_sd=None):
    user, item = PAPER_PRIORS[prior]
    return predict(k, user.mean, user.variance, item.mean, item.variance, noise_sd)


def simulated(prior="F", k=10, users=400, items=400, noise_sd=None, **rest):
    priors = priors_like(*PAPER_PRIORS[prior], k, noise_sd)
    blocks = Simulation(priors=priors, users=users, items=items, **rest).blocks()
    return table_of(zip(*map(np.concatenate, zip(*blocks, strict=True)), strict=True))


@pytest.mark.parametrize("prior", "ABCDEFG")
@pytest.mark.parametrize("noise_sd", [None, 0.1])
def test_each_of_the_papers_models_returns_k_from_its_own_exact_moments(prior, noise_sd):
    for k, theta in [(1, 0.9), (25, 0.3), (150, 0.05)]:
        truth = relevance_of(prior, k, noise_sd)
        found = [
            exposure.independent(expose(truth, 1, dependent=False), 1),
            exposure.dependent(expose(truth, theta, dependent=True), theta),
            exposure.independent(expose(truth, theta, dependent=False), theta),
        ]
        assert [matching.raw_k(each, noise_sd) for each in found] == pytest.approx(
            [k] * 3, rel=1e-6
        )


def test_the_forward_model_matches_draws_of_correlated_factors():
    rng = np.random.default_rng(0)
    user, item = np.array([[1, 0.6], [0.6, 2]]), np.array([[0.5, -0.2], [-0.2, 0.4]])
    p, other_p = rng.multivariate_normal([1, 1], user, (2, 400_000))
    q, other_q = rng.multivariate_normal([2, 2], item, (2, 400_000))
    cell, same_user, same_item = (
        ((a * b).sum(axis=1) + rng.normal(0, 1.5, len(a))) * (rng.random(len(a)) < 0.4)
        for a, b in [(p, q), (p, other_q), (other_p, q)]
    )
    logged = expose(predict(2, 1, user, 2, item, noise_sd=1.5), 0.4, dependent=False)
    assert (logged.mean, logged.variance) == pytest.approx((cell.mean(), cell.var()), rel=0.02)
    correlations = np.corrcoef([cell, same_user, same_item])[0, 1:]
    assert (logged.rho_user, logged.rho_item) == pytest.approx(correlations, abs=0.006)


@pytest.mark.parametrize(("prior", "k"), [("B", 0.2), ("C", 25), ("D", 25), ("E", 3), ("G", 2)])
def test_the_chance_of_a_zero_matches_scipys_quadrature(prior, k):
    user, item = PAPER_PRIORS[prior]
    one = relevance_of(prior, 1)
    scaled = type(one)(*(k * part for part in vars(one).values()))

    def nonzero(quantile):
        q = stats.gamma.ppf(quantile, item.shape, scale=1 / item.rate)
        return -np.expm1(-user.shape * np.log1p(q / user.rate))

    one_factor = integrate.quad(nonzero, 0, 1, points=[0.9, 0.99, 0.999], epsabs=1e-13)[0]
    assert chance_of_nonzero(scaled) == pytest.approx(1 - (1 - one_factor) ** k, rel=1e-6)


@pytest.mark.parametrize("options", [{}, {"k": 3}, {"likelihood": "gaussian"}, {"noise_sd": 2}])
def test_the_advised_priors_reproduce_the_components(options):
    result = streamppm.estimate(simulated(theta=0.3), **options)
    priors, model = result.advice.priors, result.models["observed"]
    noise = getattr(priors, "noise_variance", 0)
    implied = predict(
        priors.k,
        priors.user.mean,
        priors.user.variance,
        priors.item.mean,
        priors.item.variance,
        noise**0.5,
    )
    assert implied.mean == pytest.approx(model.mean + getattr(priors, "offset", 0))
    assert implied.user_variance == pytest.approx(model.user_variance)
    assert implied.item_variance == pytest.approx(model.item_variance)
    if priors.family == "gaussian":
        assert implied.residual_variance == pytest.approx(model.residual_variance)
        assert priors.user.regularization == pytest.approx(noise / priors.user.variance)
    else:
        assert stats.gamma(priors.item.shape, scale=1 / priors.item.rate).var() == pytest.approx(
            priors.item.variance
        )


def test_gaussian_values_with_a_known_noise_give_k():
    log = simulated("B", 8, 1500, 1500, theta=0.1, noise_sd=2.0)
    advice = streamppm.estimate(log, noise_sd=2.0).advice
    assert (advice.likelihood, advice.k_source) == ("gaussian", "estimate")
    assert advice.k == pytest.approx(8, abs=1)


STARS = table_of([(user, item, min(value, 4)) for user, item, value in random_rows(2000, 60, 60)])


def test_ratings_without_a_spectrum_get_a_default_k_and_an_offset():
    result = streamppm.estimate(STARS, spectrum=False)
    advice = result.advice
    assert (advice.model, advice.likelihood, advice.k_source) == ("observed", "gaussian", "default")
    assert "not an estimate" in advice.why
    assert result.log.mean + advice.priors.offset == pytest.approx(
        4 * result.log.variance**0.5, rel=0.03
    )


def test_a_k_that_leaves_no_noise_is_explained():
    log = STARS
    result = streamppm.estimate(log, k=10**6)
    assert result.advice is None
    most = int(result.warnings[0].message.split("-k ")[1].split()[0])
    assert streamppm.estimate(log, k=most).advice.k == most
    assert streamppm.estimate(log, k=most + 1).advice is None


PAIRS = [row[:2] for row in random_rows()]
MEAN = np.mean([row[2] for row in random_rows()])
DEGENERATE = {
    "one row": [(1, 1, 3.0)],
    "one user": [(1, item, float(item % 17)) for item in range(50)],
    "one item": [(user, 1, float(user % 17)) for user in range(50)],
    "constant": [(*pair, 0.1) for pair in PAIRS],
    "constant and large": [(*pair, 1e9 + 0.1) for pair in PAIRS],
    "all zero": [(*pair, 0.0) for pair in PAIRS],
    "centred": [(user, item, value - MEAN) for user, item, value in random_rows()],
    "no interaction": [(user, item, user + 0.1 * item) for user in range(9) for item in range(9)],
}


@pytest.mark.parametrize("name", DEGENERATE)
@pytest.mark.parametrize("noise_sd", [None, 1.0])
def test_a_degenerate_log_has_no_valid_model_and_says_why(name, noise_sd):
    result = streamppm.estimate(table_of(DEGENERATE[name]), noise_sd=noise_sd)
    assert all(
        not model.valid and model.k is None and model.reason.message
        for model in result.models.values()
    )
    assert {"no_advice", "small_log"} & set(codes(result))
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["schema"] == 1
    assert re.search(r"observed\s.*invalid|observed\s+none", str(result))


def test_one_row_for_each_user_leaves_the_user_variance_undefined():
    result = streamppm.estimate(table_of([(n, n % 7, float(n % 23)) for n in range(200)]))
    assert result.models["observed"].reason.code == "undefined"
    assert result.models["observed"].user_variance is None


def test_theta_and_shape():
    log = table_of(random_rows())
    assert streamppm.estimate(log, shape="60x50").log.density == 300 / 3000
    assert "theta_below_density" in codes(streamppm.estimate(log, theta=0.01))
    with refused("smaller than the log"):
        streamppm.estimate(log, shape=(25, 30))
    for theta in (0, 1.5, float("nan")):
        with refused(r"\(0, 1\]"):
            streamppm.estimate(log, theta=theta)


def test_a_theta_near_the_pole_is_warned_of():
    log = simulated(theta=0.5)
    moments = streamppm.estimate(log).zero_filled
    pole = 1 / (1 + moments.variance / moments.mean**2 * moments.rho_item)
    near = streamppm.estimate(log, theta=pole * (1 + 1e-9))
    assert "near_pole" in codes(near)
    assert abs(near.models["dependent"].raw_k) > 1e6
    assert "near_pole" not in codes(streamppm.estimate(log))


def test_a_few_dominant_ids_are_warned_of():
    rows = random_rows(9000, 300, 300, step=1)
    wild = table_of([*rows, (999, 1, 5000.0)])
    assert "dominant_ids" not in codes(streamppm.estimate(table_of(rows), likelihood="poisson"))
    assert "dominant_ids" in codes(streamppm.estimate(wild, likelihood="poisson"))
    assert "dominant_ids" not in codes(streamppm.estimate(wild, likelihood="lognormal"))


def test_a_sample_of_users_is_declared_and_widens_the_interval():
    log = simulated(users=6000, items=200, theta=0.1)
    whole, sampled = streamppm.estimate(log), streamppm.estimate(log, max_users=600)
    assert "sampled_users" in codes(sampled)
    assert sampled.log.users == pytest.approx(6000, rel=0.15)
    assert (sampled.log.cells, sampled.log.mean) == pytest.approx(
        (whole.log.cells, whole.log.mean), rel=1e-13
    )
    ours, theirs = (each.models["observed"].interval for each in (sampled, whole))
    assert ours.high / ours.low > theirs.high / theirs.low
    assert streamppm.estimate(log, max_users=6000).models == whole.models
