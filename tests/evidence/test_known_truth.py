"""The estimators against the K and θ that drew a log. Seeds count up from 0."""

from itertools import product

import numpy as np
import pytest
from known_logs import drawn, estimated

K = 25


def median_error(models):
    return np.median([abs(model.k / K - 1) for model in models])


def coverage(models):
    return np.mean([model.interval.low <= K <= model.interval.high for model in models])


def test_observed_recovers_k_from_200_000_cells():
    every_run = []
    for index, (prior, long_tail) in enumerate(product("ADF", (False, True))):
        log = {"users": 2000, "items": 2000, "theta": 0.05, "long_tail": long_tail}
        seeds = range(25 * index, 25 * (index + 1))
        runs = [estimated(drawn(prior, seed=seed, **log)).models["observed"] for seed in seeds]
        assert median_error(runs) <= 0.10, (prior, long_tail)
        every_run += runs
    # Pooled, since one setting's runs are too few to tell 85% from 90%.
    assert 0.85 <= coverage(every_run) < 1


def test_a_tenth_of_the_users_costs_little_accuracy_and_widens_the_interval():
    whole, tenth = [], []
    for seed, prior in enumerate("ADF" * 3):
        cells = drawn(prior, users=200_000, items=1000, theta=0.01, seed=seed)
        whole.append(estimated(cells).models["observed"])
        tenth.append(estimated(cells, max_users=20_000).models["observed"])
    assert median_error(tenth) <= median_error(whole) + 0.03
    for full, sampled in zip(whole, tenth, strict=True):
        assert sampled.interval.high / sampled.interval.low > full.interval.high / full.interval.low


def without_zeros(seed, max_users=None, **log):
    cells = drawn("D", users=1000, items=1000, log_zeros=False, seed=seed, **log)
    return estimated(cells, max_users, likelihood="poisson", model="hidden_zeros")


@pytest.mark.parametrize("theta", [0.1, 0.5])
def test_hidden_zeros_finds_theta_and_k(theta):
    # The paper's six K. At K = 25 alone the error of θ is over 5%: see docs/measurements.md.
    ks = range(25, 151, 25)
    runs = [
        without_zeros(seed, k=k, theta=theta).models["hidden_zeros"] for seed, k in enumerate(ks)
    ]
    assert np.median([abs(run.theta / theta - 1) for run in runs]) <= 0.05
    assert np.median([abs(run.k / k - 1) for run, k in zip(runs, ks, strict=True)]) <= 0.25


@pytest.mark.parametrize("max_users", [None, 500])
@pytest.mark.parametrize("long_tail", [False, True])
def test_uneven_exposure_is_warned_of_where_it_misleads_hidden_zeros(long_tail, max_users):
    for seed in range(3):
        estimate = without_zeros(seed, max_users, theta=0.5, long_tail=long_tail)
        assert (estimate.models["hidden_zeros"].k < K / 2) == long_tail
        warned = "uneven_exposure" in [warning.code for warning in estimate.warnings]
        assert warned == long_tail
