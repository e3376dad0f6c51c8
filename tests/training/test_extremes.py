"""Sizes and scales that no machine, or no float, can hold."""

import re
import tracemalloc

import numpy as np
import pytest
from oracle import random_rows, refused, table_of
from typer.testing import CliRunner

import streamppm
from streamppm.cli.app import program
from streamppm.estimators.likelihoods import GAUSSIAN
from streamppm.training import fitting
from streamppm.training.trainers import TRAINERS, train

pytestmark = pytest.mark.usefixtures("few_draws")
ROWS = random_rows()


def scaled(scale):
    return table_of([(user, item, value * scale) for user, item, value in ROWS])


@pytest.mark.parametrize("method", TRAINERS)
def test_a_k_beyond_memory_is_refused_before_any_is_taken(method):
    with refused("K = 1,000,000 does not fit in memory: it needs at least .* smaller -k"):
        streamppm.fit(scaled(1), method, k=10**6)


def test_verify_refuses_such_a_k_too():
    with refused("does not fit in memory: it needs"):
        streamppm.verify(scaled(1), k=10**6)
    with refused("-k .* below 2⁶³"):
        streamppm.verify(scaled(1), k=10**400)


@pytest.mark.parametrize("method", TRAINERS)
def test_the_memory_that_is_asked_for_is_a_fair_lower_bound(method, monkeypatch):
    shares = []

    def traced(trainer, matrix, setting, *rest):
        train(trainer, matrix, setting, *rest)  # so that its kernels are loaded
        tracemalloc.start()
        try:
            trained = train(trainer, matrix, setting, *rest)
            shares.append(trainer.least_bytes(55, setting) / tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
        return trained

    monkeypatch.setattr(fitting, "train", traced)
    streamppm.fit(scaled(1), method, k=150, sweeps=3, threads=1)
    assert 0.3 < shares[0] <= 1


@pytest.mark.parametrize("scale", [1e-320, 1e-170, -1e-100])
@pytest.mark.parametrize("call", ["estimate", "fit", "verify"])
def test_values_too_near_zero_are_refused(call, scale):
    with refused("too small to compute with. Scale the values"):
        getattr(streamppm, call)(scaled(scale))


@pytest.mark.parametrize("scale", [1e-70, 1e68])
@pytest.mark.parametrize(
    "method", [name for name, each in TRAINERS.items() if each.likelihood is GAUSSIAN]
)
def test_the_smallest_and_largest_values_train_as_any_others(method, scale):
    users, items, _ = zip(*ROWS, strict=True)
    plain, extreme = (
        streamppm.fit(scaled(each), method, k=2, sweeps=6).predict(users, items) / each
        for each in (1, scale)
    )
    np.testing.assert_allclose(extreme, plain, rtol=1e-4)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("ials", {"alpha": 1e-170}, "broke down numerically"),
        ("ials", {"regularization": 1e-320}, "broke down numerically"),
        ("poisson", {"min_shape": 1e300}, "broke down numerically"),
        ("pmf", {"noise_sd": 1e-170}, "No method can train with --noise-sd 1e-170"),
        ("bayesian", {"offset": 1e9}, "rounding would hide"),
    ],
)
def test_an_extreme_option_is_refused(method, options, message):
    with refused(message):
        streamppm.fit(scaled(1), method, k=2, **options)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-k 1000000000000", "does not fit in memory"),
        ("--shape 10x9000000000000000000", "does not fit in memory"),
        ("--likelihood gaussian --prior 1e99,1e-99,1e99,1e-99", "values beyond 1e+70"),
        ("--prior 1e99,1e-99,1e99,1e-99 --dispersion 1e99", "values beyond 1e+18"),
        ("--noise-sd 1e100", "values beyond 1e+70"),
    ],
)
def test_simulate_refuses_what_cannot_be_held(flags, message, tmp_path):
    command = ["simulate", str(tmp_path / "log.csv"), "--shape", "20x20", *flags.split()]
    with refused(re.escape(message)):
        CliRunner().invoke(program(command), command, catch_exceptions=False)
    assert not list(tmp_path.iterdir())
