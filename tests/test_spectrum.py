"""The count against dense linear algebra, other code, and logs whose K is known."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from oracle import codes, table_of

import streamppm
from benchmarks.spectrum.large import Setting
from benchmarks.spectrum.real import plain_count
from benchmarks.spectrum.simulated import log_of, settings
from streamppm.estimators.likelihoods import priors_like
from streamppm.estimators.spectrum.count import count, count_of_sample
from streamppm.estimators.spectrum.matrix import PanelMatrix
from streamppm.estimators.spectrum.subspace import Curve, Subspace


def columns_of(log):
    return [column.to_numpy() for column in log.columns]


def with_values(log, values):
    return log.set_column(2, "value", pa.array(values))


def fading_ratings(users=4000, items=400, density=0.15):
    """Each of 60 factors is weaker than the one before."""
    random = np.random.default_rng(0)
    user, item = np.nonzero(random.random((users, items)) < density)
    left, right = random.normal(size=(users, 60)), random.normal(size=(items, 60))
    values = (left[user] * right[item]) @ (1 / np.arange(3, 63)) + random.normal(0, 0.4, len(user))
    return pa.table({"user": user, "item": item, "value": values})


@pytest.mark.parametrize("of", ["presence", "values"])
@pytest.mark.parametrize("is_filtered", [False, True])
def test_the_curve_matches_a_dense_svd(of, is_filtered):
    small = replace(settings(4)["ratings"], users=300, items=70, theta=0.4, long_tail=True)
    user, item, value = columns_of(log_of(small))
    matrix = PanelMatrix.of(user, item, value if of == "values" else None, 0)
    halves = matrix.split(3)
    training, held_out = dense = np.zeros((2, *matrix.shape))
    for table, (starts, columns, entries) in zip(dense, halves, strict=True):
        table[np.repeat(np.arange(len(table)), np.diff(starts)), columns] = entries
    assert np.count_nonzero(held_out) / len(user) == pytest.approx(0.1, abs=0.015)
    assert np.count_nonzero(training + held_out) == len(user)

    left, lengths, right = np.linalg.svd(training, full_matrices=False)
    basis = np.random.default_rng(0).standard_normal((matrix.shape[1], 40), np.float32)
    (subspace := Subspace(halves[0], basis, map)).iterate(2 if is_filtered else 20)
    if is_filtered:
        subspace.sharpen(12)
    curve = subspace.curve(halves[1])
    assert curve.singular_values[:10] == pytest.approx(lengths[:10], rel=1e-4)
    assert curve.held_out[:10] == pytest.approx(
        9 * np.diag(left.T @ held_out @ right.T)[:10], abs=2e-3
    )


@pytest.mark.parametrize("long_tail", [False, True])
@pytest.mark.parametrize("name", ["clicks", "ratings", "counts, dispersion 0.3"])
def test_the_count_finds_a_known_k(name, long_tail):
    result = streamppm.estimate(log_of(replace(settings(10)[name], long_tail=long_tail)))
    advice, spectrum = result.advice, result.spectrum
    assert (advice.k, advice.k_source) == (pytest.approx(10, abs=2), "spectrum")
    assert (spectrum.k, spectrum.ending, advice.priors.k) == (advice.k, "cliff", advice.k)
    expected = ("rank", "presence") if name == "clicks" else ("predict", "values")
    assert (advice.task, spectrum.of) == expected
    assert ("overdispersed" in codes(result)) == ("counts" in name)


def test_three_factors_of_long_tailed_clicks_are_not_taken_for_popularity():
    result = streamppm.estimate(Setting("clicks", True, 300_000, 10, 4000, 3).log(0))
    assert (result.spectrum.k, result.spectrum.ending) == (3, "cliff")


def test_poisson_counts_keep_their_k_hat():
    poisson = replace(settings(10)["counts, dispersion 0.3"], dispersion=0)
    result = streamppm.estimate(log_of(poisson))
    assert (result.advice.k, result.advice.k_source) == (
        round(result.models["observed"].k),
        "estimate",
    )
    assert "overdispersed" not in codes(result)


def test_large_counts_without_a_zero_are_not_taken_for_choices():
    prior = replace(settings(25)["clicks"].priors.user, shape=10.0)
    large = replace(settings(25)["clicks"], priors=priors_like(prior, prior, 25), clicks=False)
    advice = streamppm.estimate(log_of(replace(large, theta=0.02))).advice
    assert (advice.task, advice.k_source, advice.k) == (
        "predict",
        "estimate",
        pytest.approx(25, abs=3),
    )


@pytest.mark.parametrize("long_tail", [False, True])
def test_noise_shows_no_factors(long_tail):
    log = log_of(replace(settings(1)["ratings"], users=2000, items=1000, long_tail=long_tail))
    user, item, _ = columns_of(log)
    stars = np.random.default_rng(0).normal(3 + np.sin(user) + np.cos(item)).round().clip(1, 5)
    for task, words in {"predict": "beyond the biases", "rank": "beyond popularity"}.items():
        result = streamppm.estimate(with_values(log, stars), task=task)
        assert (result.spectrum.k, result.advice.k, result.advice.k_source) == (0, 1, "spectrum")
        assert "no_factors" in codes(result)
        assert f"no factors {words}" in " ".join(str(result).split()[:30])


def test_a_thin_panel_does_not_deny_the_factors_of_the_log(monkeypatch, no_reserve):
    log = log_of(settings(10)["clicks"])
    monkeypatch.setattr("streamppm.accumulators.panel.PANEL_CELLS", 1500)
    result = streamppm.estimate(log)
    assert {"thin_panel", "no_factors"} & set(codes(result)) == {"thin_panel"}
    assert result.advice.k_source == "default"


def test_a_log_that_is_too_sparse_gets_a_k_that_is_called_a_default():
    result = streamppm.estimate(log_of(replace(settings(25)["ratings"], theta=0.001)))
    assert (result.spectrum.panel.share, result.advice.k_source) == (1, "default")
    assert "Start with K = 1" in str(result)


def test_a_sample_without_factors_speaks_only_for_itself(monkeypatch, no_reserve):
    monkeypatch.setattr("streamppm.accumulators.panel.PANEL_CELLS", 200_000)
    log = log_of(settings(1)["ratings"])
    result = streamppm.estimate(with_values(log, np.random.default_rng(0).random(len(log))))
    assert "no_factors" in codes(result)
    assert "A sample of these ratings shows no factors" in " ".join(str(result).split())


@pytest.mark.parametrize(
    ("shares", "trivial", "is_cliff"),
    [
        ([0.95, 0.25, 0.24, 0.24, 0.23, 0.22], 2, True),
        ([0.95, 0.9, 0.85, 0.8, 0.75, 0.7], 0, True),
        ([0.95, 0.9, 0.8, 0.7, 0.6, 0.5, *np.linspace(0.35, 0.27, 10)], 2, False),
        ([0.95, 0.9, 0.9, 0.08, 0.12], 3, True),
    ],
    ids=["weak and level", "strong", "fading", "trivial"],
)
def test_a_sample_may_end_at_once_though_its_factors_fade(shares, trivial, is_cliff):
    curve = Curve(np.ones(29), np.pad(shares, (0, 29 - len(shares))), np.full(29, 1e-5))
    assert is_cliff or count(curve, trivial).is_cliff
    assert count_of_sample(curve, trivial).is_cliff == is_cliff


def test_a_few_users_do_not_speak_for_all():
    result = streamppm.estimate(log_of(settings(25)["ratings"]), max_users=150)
    assert (result.spectrum.k, result.advice.k_source) == (0, "default")
    assert "thin_panel" in codes(result)


def test_the_advised_k_leaves_room_for_the_biases():
    random = np.random.default_rng(0)
    table = random.normal(0, 0.6, (600, 4)) @ random.normal(0, 0.6, (4, 300))
    table += 3 + random.normal(0, 0.5, (600, 1)) + random.normal(0, 0.5, 300)
    user, item = np.nonzero(random.random(table.shape) < 0.3)
    model = streamppm.fit(
        pa.table({"user": user, "item": item, "value": random.normal(table[user, item], 0.5)})
    )
    errors = model.predict(*np.indices(table.shape).reshape(2, -1)) - table.ravel()
    assert model.k == 5
    assert errors.std() < 0.3  # the weakest factor alone would leave over 0.3


def test_a_fading_count_agrees_with_arpack_and_is_projected_from_a_sample(monkeypatch, no_reserve):
    log = fading_ratings()
    whole = streamppm.estimate(log).spectrum
    assert (whole.ending, whole.panel.share) == ("fades", 1)
    assert whole.k == pytest.approx(plain_count(*columns_of(log), 60, 0), rel=0.25)
    assert whole.interval.low <= whole.k <= whole.interval.high

    monkeypatch.setattr("streamppm.accumulators.panel.PANEL_CELLS", len(log) // 4)
    result = streamppm.estimate(log)
    assert result.spectrum.panel.share == pytest.approx(0.25, abs=0.01)
    assert result.spectrum.panel.k < result.advice.k == pytest.approx(whole.k, rel=0.5)
    assert result.advice.k_source == "projected"
    assert "projection" in str(result)
    assert result.spectrum.interval.low <= whole.k <= result.spectrum.interval.high


def test_a_cliff_is_not_projected(monkeypatch, no_reserve):
    monkeypatch.setattr("streamppm.accumulators.panel.PANEL_CELLS", 250_000)
    result = streamppm.estimate(log_of(settings(10)["ratings"]))
    assert result.spectrum.panel.share < 0.6
    assert (result.advice.k, result.advice.k_source) == (11, "spectrum")


def test_order_threads_and_the_unit_of_the_values_change_nothing():
    log = fading_ratings(1000, 200)
    expected = streamppm.estimate(log, threads=1).spectrum
    shuffled = log.take(np.random.default_rng(0).permutation(len(log)))
    assert streamppm.estimate(shuffled, threads=3).spectrum == expected
    for scale, shift in [(1e-30, 0), (1e6, 0), (1, 1e9)]:
        found = streamppm.estimate(with_values(log, log["value"].to_numpy() * scale + shift))
        assert found.spectrum.held_out[:10] == pytest.approx(expected.held_out[:10], abs=1e-3)


@pytest.mark.parametrize("shape", [(40, 40), (2000, 31), (31, 2000)])
def test_a_full_matrix_without_noise_has_nothing_to_rank_by(shape):
    rows = [(user, item, user % 3 + item % 4 / 2) for user, item in np.ndindex(shape)]
    assert streamppm.estimate(table_of(rows), count=True).spectrum.k == 0
    assert streamppm.estimate(table_of(rows)).spectrum.k == 0
