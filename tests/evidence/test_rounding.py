"""Rounded lognormal values and the fourth crossed moment, against SciPy and brute force."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from streamppm.estimators.rectangles import Rectangles
from streamppm.predictive.rounding import Band, Rounding

ROUNDINGS = {
    "up": (Rounding(True, 0.0), np.ceil),
    "down": (Rounding(True, 1.0), np.floor),
    "exact": (Rounding(False, 0.0), lambda x: x),
    "cut": (Rounding(False, 0.7), lambda x: x * (x >= 0.7)),
}
NORMAL = stats.norm.ppf((np.arange(400_000) + 0.5) / 400_000)


@pytest.mark.parametrize("name", ROUNDINGS)
@pytest.mark.parametrize("mean", [-1.5, 0.4, 4.2])
def test_a_values_typical_size_and_spread(name, mean):
    rounding, written = ROUNDINGS[name]
    values, means = written(np.exp(mean + 0.6 * NORMAL)), np.array([mean])
    assert np.array_equal(rounding.values(mean + 0.6 * NORMAL), values)
    assert rounding.typical(means, 0.6) == pytest.approx(np.expm1(np.log1p(values).mean()), 0.03)
    assert rounding.sd(means, np.array([0.6])) == pytest.approx(values.std(), rel=0.01)


def test_chances_are_those_of_scipys_lognormal():
    law, mean, sd = stats.lognorm(1.3, scale=np.exp(2)), np.array(2.0), np.array(1.3)
    counts, amounts = np.array([1.0, 2, 30, 5000]), np.array([0.7, 3.3, 1e5])

    def chances(name, values):
        return np.exp(ROUNDINGS[name][0].log_chances(values, mean, sd))

    assert chances("up", counts) == pytest.approx(law.sf(counts - 1) - law.sf(counts), 1e-3)
    assert chances("down", counts - 1) == pytest.approx(chances("up", counts))
    assert chances("up", np.array([1e17])) == pytest.approx(law.pdf(1e17), rel=0.01, abs=0)
    assert chances("exact", amounts) == pytest.approx(law.pdf(amounts), rel=1e-3)
    assert chances("cut", np.array([0, 3.3])) == pytest.approx([law.cdf(0.7), law.pdf(3.3)], 1e-3)


@pytest.mark.parametrize(("low", "high"), [(-np.inf, -1), (-0.3, 2), (9, 9.2), (-np.inf, 7)])
def test_a_band_is_a_truncated_normal(low, high):
    law, levels = stats.truncnorm(low, high), (np.arange(9) + 0.5) / 9
    band = Band.of((np.full(9, 1.0 + 2 * low), np.full(9, 1.0 + 2 * high)), 1.0, 2.0)
    assert np.sort(band.draw(levels)) == pytest.approx(law.ppf(levels), abs=1e-6)
    mean, information = band.mean_and_information()
    assert (mean[0], 1 - information[0]) == pytest.approx((law.mean(), law.var()), abs=1e-6)


@pytest.mark.parametrize("shape", [(7, 12), (12, 7)])
def test_rectangles_sum_their_corners_products(shape):
    random = np.random.default_rng(0)
    table = random.normal(size=shape) * (random.random(shape) < 0.6)
    users, items = np.nonzero(table)
    users, items = np.append(users, users[0]), np.append(items, items[0])  # a pair that repeats
    cells = [np.bincount(ids) for ids in (users, items)]
    weighted = table / np.sqrt(np.outer(*(each + each.mean() for each in cells)))
    weighted[users[0], items[0]] = 0
    corners = [
        weighted[np.ix_(rows, columns)].prod()
        for rows in combinations(range(shape[0]), 2)
        for columns in combinations(range(shape[1]), 2)
    ]
    assert Rectangles(users, items).total(table[users, items]) == pytest.approx(sum(corners))
