"""Predictors without factors, which a factorization has to beat."""

from collections.abc import Callable

import numpy as np

from streamppm.training.factors import Factors, FactorSide
from streamppm.training.matrix import Matrix, SparseRows
from streamppm_native.arrays import Floats, Ints

_BIAS_ROUNDS = 15


def item_average(matrix: Matrix) -> Factors:
    mean = float(matrix.items.values.mean(dtype=np.float64))
    averages = _shrunken_means(matrix.items, np.full(len(matrix.users), mean), shrinkage=0.0)
    return _additive(mean, np.zeros(len(matrix.users)), averages)


def biases(matrix: Matrix, user_shrinkage: float, item_shrinkage: float) -> Factors:
    """The mean plus a ridge-regularised bias for each user and each item."""
    mean = float(matrix.items.values.mean(dtype=np.float64))
    user_biases = np.zeros(len(matrix.users))
    for _ in range(_BIAS_ROUNDS):
        item_biases = _shrunken_means(matrix.items, mean + user_biases, item_shrinkage)
        user_biases = _shrunken_means(matrix.users, mean + item_biases, user_shrinkage)
    return _additive(mean, user_biases, item_biases)


def popularity(matrix: Matrix, *, by_count: bool = False) -> Callable[[Ints], Floats]:
    """Scores every item by its number of positive cells or by their sum, plus a half so that none
    is ruled out."""
    scores = np.full(len(matrix.items), 0.5)
    for items, _, values in map(matrix.items.cells, matrix.items.spans()):
        scores += np.bincount(items, values if by_count else values > 0, len(scores))
    return for_everyone(scores)


def for_everyone(scores: Floats) -> Callable[[Ints], Floats]:
    return lambda users: np.tile(scores, (len(users), 1))


def _shrunken_means(rows: SparseRows, explained: Floats, shrinkage: float) -> Floats:
    sums = np.zeros(len(rows))
    for positions, columns, values in map(rows.cells, rows.spans()):
        sums += np.bincount(positions, values - explained[columns], len(rows))
    return sums / (rows.counts + shrinkage)


def _additive(mean: float, user_terms: Floats, item_terms: Floats) -> Factors:
    users = np.column_stack([user_terms, np.ones(len(user_terms))])
    items = np.column_stack([np.ones(len(item_terms)), item_terms])
    certain = np.zeros((2, 2))
    return Factors(
        FactorSide.point(users, np.array([0.0, 1.0]), certain),
        FactorSide.point(items, np.array([1.0, 0.0]), certain),
        offset=-mean,
    )
