"""Each kernel beside a few lines of NumPy."""

import numpy as np
import pytest
from scipy import sparse, special, stats

from streamppm.training import kernels
from streamppm.training.trainers.gibbs import inverse_wishart_root

ROWS, COLUMNS = 5, 250


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def table(random):
    """Rows from empty to several tiles long."""
    mask = random.random((ROWS, COLUMNS)) < np.array([0, 0.01, 0.2, 0.6, 1])[:, None]
    return mask * random.integers(1, 6, mask.shape).astype(float)


def block(table):
    rows = sparse.csr_array(table)
    return rows.indptr.astype(np.int64), rows.indices, rows.data


@pytest.mark.parametrize("k", [1, 2, 5])
def test_ridge_rows(random, table, k):
    other, penalty = random.normal(size=(COLUMNS, k)), np.eye(k) + 0.3
    pull, jitter, extra = random.random((3, ROWS, k))
    solution, diagonal, errors = pull.copy(), np.empty((ROWS, k)), np.empty(ROWS)
    kernels.ridge_rows(
        *block(table), 0.5, other, penalty, extra, jitter, solution, diagonal, errors
    )
    for row in range(ROWS):
        v, y = other[table[row] > 0], table[row][table[row] > 0] + 0.5
        system = v.T @ v + penalty + np.diag(extra[row])
        x = np.linalg.solve(system, v.T @ y + pull[row])
        x += np.linalg.solve(np.linalg.cholesky(system).T, jitter[row])
        assert solution[row] == pytest.approx(x)
        assert diagonal[row] == pytest.approx((v**2).sum(axis=0))
        assert errors[row] == pytest.approx(((y - v @ x) ** 2).sum())


@pytest.mark.parametrize("k", [1, 4])
def test_exposure_rows(random, table, k):
    other, before = random.normal(0, 0.5, (COLUMNS, k)), random.normal(0, 0.5, (ROWS, k))
    theta = random.uniform(0.01, 0.99, COLUMNS)
    after, (exposed, evidence) = before.copy(), np.empty((2, ROWS))
    odds = (np.ones(ROWS), theta / (1 - theta))
    kernels.exposure_rows(*block(table), other.T.copy(), *odds, 0.25, 2.0, after, exposed, evidence)
    clicks = table > 0
    joint = theta * stats.norm.pdf(clicks, before @ other.T, 0.5)
    marginal = joint + ~clicks * (1 - theta)
    weights = joint / marginal
    assert exposed == pytest.approx(weights.sum(axis=1))
    assert evidence == pytest.approx(np.log(marginal / (1 - theta)).sum(axis=1))
    for row in range(ROWS):
        system = (other.T * weights[row]) @ other + 2 * np.eye(k)
        assert after[row] == pytest.approx(np.linalg.solve(system, other.T @ clicks[row]))


def test_allocate_counts(random, table):
    own, other = random.random((ROWS, 3)), random.random((COLUMNS, 3))
    shares, log_rates = np.empty((ROWS, 3)), np.empty(ROWS)
    kernels.allocate_counts(*block(table), own, other, shares, log_rates)
    assert shares == pytest.approx(own * ((table / (own @ other.T)) @ other))
    assert log_rates == pytest.approx((table * np.log(own @ other.T)).sum(axis=1))


def test_geometric_means():
    shapes = np.geomspace(0.005, 1e9, 200)[None]
    out = np.empty_like(shapes)
    kernels.geometric_means(shapes, shapes / 3, out)
    np.testing.assert_allclose(out, np.exp(special.digamma(shapes)) / 3, rtol=1e-8)


def test_inverse_wishart_draws_have_the_right_mean(random):
    scatter = np.array([[2.0, 0.8], [0.8, 1.0]])
    roots = [inverse_wishart_root(scatter, 12, random) for _ in range(4000)]
    mean = np.mean([root @ root.T for root in roots], axis=0)
    assert mean == pytest.approx(stats.invwishart(12, scatter).mean(), rel=0.04)
