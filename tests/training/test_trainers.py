"""Each trainer on data drawn from its own model."""

from dataclasses import replace

import numpy as np
import pytest
from drawn_logs import cells_of, draw_counts, draw_ratings, matrix_of
from scipy import stats

from streamppm.estimators.likelihoods.gaussian import GaussianPriors
from streamppm.estimators.likelihoods.lognormal import LognormalPriors
from streamppm.estimators.likelihoods.poisson import GammaPriors
from streamppm.predictive.priors import GammaPrior
from streamppm.training.trainers import TRAINERS, train
from streamppm.training.trainers.base import Setting
from streamppm.training.workers import Workers


def gaussian(user=(1, 0.25), item=(1, 0.25), noise=0.09, offset=0, covariance="diagonal"):
    priors = GaussianPriors.with_moments(3, user, item, noise, offset)
    return Setting(priors, {"covariance": covariance})


def gamma(mean=0.5, shape=0.5, absent="zero"):
    prior = GammaPrior.with_shape(shape, shape / mean)
    return Setting(GammaPriors(4, prior, prior), {"absent": absent})


def centred(noise=0.25):
    return gaussian((0, 0.1), (0, 0.1), noise)


def weighted():
    return replace(centred(), variant={"alpha": 5.0, "weighted": True})


DESCENDING = [
    ("ials", weighted()),
    *((method, replace(gaussian(), is_advised=True)) for method in ("pmf", "constrained")),
    ("pmf", gaussian()),
    ("pmf", gaussian((0, 1), (0, 1), offset=-3)),
    ("constrained", gaussian()),
    *(("adaptive", gaussian(covariance=c)) for c in ("spherical", "diagonal", "full")),
    ("poisson", gamma()),
    ("poisson", gamma(absent="missing")),
    ("poisson", gamma(shape=1e-4)),
    ("expomf", centred()),
]


@pytest.fixture(scope="module")
def workers():
    with Workers(2) as pool:
        yield pool


def own_matrix(method):
    if method in ("poisson", "expomf", "ials", "lognormal"):
        counts, _ = draw_counts(users=100, items=60)
        return matrix_of(cells_of(counts, counts > 0))
    return matrix_of(draw_ratings(users=100, items=60)[0])


def fitted_table(cells, method, setting, workers):
    matrix = matrix_of(cells)
    factors, _ = train(TRAINERS[method], matrix, setting, workers)
    table = np.full((cells[0].max() + 1, cells[1].max() + 1), np.nan)
    scores = factors.score_all_items(np.arange(len(matrix.users)))
    table[np.ix_(matrix.users.keys, matrix.items.keys)] = scores
    return table, factors


def root_mean_square(errors):
    return np.sqrt(np.nanmean(errors**2))


@pytest.mark.parametrize(("method", "setting"), DESCENDING)
def test_the_loss_never_rises(method, setting, workers):
    trainer = TRAINERS[method](own_matrix(method), setting, workers)
    losses = []
    for _ in range(30):
        trainer.sweep()
        losses.append(trainer.loss())
    assert np.diff(losses).max() <= (1e-6 if method == "ials" else 1e-9)  # it is in float32
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("method", TRAINERS)
def test_the_seed_and_not_the_threads_decides_the_result(method):
    tailed = Setting(LognormalPriors.of_counts(3, 1.0, [0.5] * 4))
    settings = {"poisson": gamma(), "expomf": centred(), "ials": weighted(), "lognormal": tailed}
    setting, matrix = settings.get(method, gaussian()), own_matrix(method)

    def vectors(threads, seed):
        with Workers(threads) as pool:
            chosen = replace(setting, sweeps=8, seed=seed)
            return train(TRAINERS[method], matrix, chosen, pool)[0].users.vectors

    assert np.array_equal(vectors(1, seed=0), vectors(3, seed=0))
    assert not np.array_equal(vectors(1, seed=0), vectors(1, seed=1))


@pytest.mark.parametrize("method", ["pmf", "adaptive", "constrained", "bayesian"])
def test_gaussian_methods_recover_unseen_means_to_half_the_noise(method, workers):
    cells, truth, mask = draw_ratings()
    table, _ = fitted_table(cells, method, gaussian(), workers)
    assert root_mean_square((table - truth)[~mask]) < 0.15


def test_pmf_loss_is_the_penalised_squared_error(workers):
    (users, items, values), _, _ = draw_ratings()
    trainer = TRAINERS["pmf"](matrix_of((users, items, values)), gaussian(), workers)
    trainer.sweep()
    u, v, mean = trainer.users.vectors, trainer.items.vectors, [np.sqrt(3), 0, 0]
    misfit = ((values - (u[users] * v[items]).sum(axis=1)) ** 2).sum() / 0.09
    penalty = (((u - mean) ** 2).sum() + ((v - mean) ** 2).sum()) / 0.25
    assert trainer.loss() == pytest.approx((misfit + penalty) / 2 / len(values))


@pytest.mark.parametrize("covariance", ["spherical", "diagonal", "full"])
def test_adaptive_learns_the_noise_from_a_wrong_start(covariance, workers):
    cells, truth, mask = draw_ratings()
    wrong = gaussian((0.5, 2), (0.5, 2), 1.0, covariance=covariance)
    table, factors = fitted_table(cells, "adaptive", wrong, workers)
    assert factors.noise_variance == pytest.approx(0.09, rel=0.1)
    assert root_mean_square((table - truth)[~mask]) < 0.15
    learned = factors.users.prior_covariance[0]
    assert (learned[0, 1] != 0) == (covariance == "full")
    assert (learned[0, 0] == learned[1, 1]) == (covariance == "spherical")


def test_constrained_wins_when_taste_follows_what_was_rated(workers):
    random = np.random.default_rng(0)
    mask = random.random((1500, 40)).argsort(axis=1) < 4
    users = 1 + mask @ random.normal(0, 1, (40, 3)) / 4 + random.normal(0, 0.15, (1500, 3))
    truth = users @ random.normal(1, 0.5, (3, 40))
    cells = cells_of(random.normal(truth, 0.3), mask)
    narrow = gaussian(user=(1, 0.05))
    plain, constrained = (
        root_mean_square(fitted_table(cells, method, narrow, workers)[0] - truth)
        for method in ("pmf", "constrained")
    )
    assert constrained < 0.8 * plain


def test_bayesian_intervals_cover_the_truth(workers):
    cells, truth, mask = draw_ratings(density=0.15)
    _, factors = fitted_table(cells, "bayesian", gaussian(), workers)
    unseen = np.nonzero(~mask)
    z = (factors.scores(*unseen) - truth[unseen]) / np.sqrt(factors.score_variances(*unseen))
    assert np.mean(np.abs(z) < 1.645) == pytest.approx(0.9, abs=0.04)
    assert factors.noise_variance == pytest.approx(0.09, rel=0.1)
    items = np.arange(truth.shape[1])
    newcomer = factors.score_variances(np.full(len(items), -1), items)
    assert newcomer.mean() == pytest.approx(truth.var(axis=0).mean(), rel=0.15)


def test_poisson_recovers_rates_when_absent_cells_are_zeros(workers):
    counts, rates = draw_counts()
    table, _ = fitted_table(cells_of(counts, counts > 0), "poisson", gamma(), workers)
    assert root_mean_square(table - rates) < 0.3 * root_mean_square(counts - rates)


def test_poisson_recovers_rates_when_absent_cells_are_missing(workers):
    counts, rates = draw_counts(mean=1.5)
    exposed = np.random.default_rng(1).random(counts.shape) < 0.4
    table, _ = fitted_table(
        cells_of(counts, exposed), "poisson", gamma(1.5, absent="missing"), workers
    )
    assert root_mean_square((table - rates)[~exposed]) < 0.15 * rates.std()
    table, _ = fitted_table(cells_of(counts, exposed), "poisson", gamma(1.5), workers)
    assert table.mean() == pytest.approx(0.4 * rates.mean(), rel=0.1)


def test_expomf_finds_unexposed_likes_and_each_items_exposure(workers):
    random = np.random.default_rng(0)
    likes = random.integers(3, size=(400, 1)) == random.integers(3, size=90)
    # Much lower, and EM settles on "exposed and lukewarm", which explains the clicks as well.
    exposure = random.uniform(0.4, 0.95, 90)
    clicks = likes & (random.random(likes.shape) < exposure)
    setting = centred(noise=0.05)
    trainer = TRAINERS["expomf"](matrix_of(cells_of(clicks, clicks)), setting, workers)
    for _ in range(20):
        trainer.sweep()
    table = trainer.factors().score_all_items(np.arange(400))
    assert np.mean(table[likes & ~clicks] > table[~likes].max()) > 0.99
    assert stats.spearmanr(trainer.exposure, exposure).statistic > 0.9
