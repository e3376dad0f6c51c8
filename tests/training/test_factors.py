"""K numbers an id, against the dense table of predictions and its SVD."""

import re
import warnings

import numpy as np
import pyarrow as pa
import pytest
from commands import FIXTURES
from drawn_logs import draw_clicks, draw_ratings, table_of
from scipy.stats import ortho_group

import streamppm
from streamppm.estimators.likelihoods import GAUSSIAN, LOGNORMAL
from streamppm.training.factors import Factors, FactorSide
from streamppm.training.low_rank import low_rank
from streamppm.training.trainers import TRAINERS

OF_VALUES = GAUSSIAN, LOGNORMAL


def scores_of(model):
    """Predictions before they are clipped, and before the offset is taken off."""
    users, items = np.indices((len(model.user_ids), len(model.item_ids)))
    factors = model._trained.factors
    return factors.scores(users.ravel(), items.ravel()).reshape(users.shape) + factors.offset


def assert_has_the_best_factors(model):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        users, items = model.user_factors, model.item_factors
    width = model.k + 2 * (model.method == "lognormal")
    assert users.shape == (len(model.user_ids), width) and users.flags.c_contiguous
    assert items.shape == (len(model.item_ids), width) and not items.flags.writeable
    scores = scores_of(model)
    error = np.sqrt(np.mean((users @ items.T - scores) ** 2))
    least = np.sqrt(np.sum(np.linalg.svdvals(scores)[width:] ** 2) / scores.size)
    assert error == pytest.approx(least, rel=1e-3, abs=1e-5)
    assert len(said) == TRAINERS[model.method].samples_posterior
    for warning in said:
        figures = re.search(r"by (\S+) .* is (\S+)\.$", str(warning.message)).groups()
        assert list(map(float, figures)) == pytest.approx([error, scores.std()], 0.06, 1e-5)
        assert warning.filename == __file__


@pytest.mark.parametrize("method", TRAINERS)
def test_factors_give_the_scores_as_closely_as_any_can(method):
    cells = draw_ratings(noise=1)[0] if TRAINERS[method].likelihood in OF_VALUES else draw_clicks()
    if method == "lognormal":
        cells = (*cells[:2], np.exp(cells[2]))
    model = streamppm.fit(table_of(cells), method, k=6, sweeps=30, spectrum=False)
    assert model.user_ids.tolist() == sorted(set(cells[0]))
    assert_has_the_best_factors(model)


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("released/models/*")), ids=lambda f: f.name)
def test_a_released_model_has_factors(folder):
    assert_has_the_best_factors(streamppm.load_model(folder))


def test_a_log_narrower_than_k_still_gets_k_columns_beside_its_own_ids():
    log = pa.table({"user": ["ann", "bo", "bo"], "item": ["007", "007", "b"], "rating": [4, 5, 2]})
    model = streamppm.fit(log, "bayesian", k=5, sweeps=6)
    assert (sorted(model.user_ids), sorted(model.item_ids)) == (["ann", "bo"], ["007", "b"])
    assert_has_the_best_factors(model)


def test_draws_that_only_rotate_lose_nothing():
    random = np.random.default_rng(0)
    users, items = random.normal(size=(80, 5)), random.normal(size=(60, 5))
    turns = ortho_group.rvs(5, size=40, random_state=random)
    sides = [
        np.einsum("nk,dkj->ndj", side, turns).astype(np.float32, "C") for side in (users, items)
    ]
    summary = low_rank(Factors(*(FactorSide(side, np.zeros((40, 5)), turns) for side in sides)))
    assert summary.users @ summary.items.T == pytest.approx(users @ items.T, abs=1e-4)
    averaged = sides[0].mean(axis=1) @ sides[1].mean(axis=1).T
    assert averaged.std() < 0.1 * (users @ items.T).std()
