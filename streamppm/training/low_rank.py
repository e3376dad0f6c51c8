"""K numbers an id, from a posterior's many draws.

Draws may have rotated against each other, so their average means nothing. Their mean product
does, and its truncated SVD is the closest matrix of rank K. That is found by subspace iteration,
with no users × items table.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamppm.training.factors import Factors

_SPARE_DIRECTIONS, _ITERATIONS = 16, 5
_COMPARED_IDS = 2000  # of each side


class LowRank(NamedTuple):
    users: NDArray[Any]
    items: NDArray[Any]
    closeness: str = ""  # a sentence, unless they are exact


def low_rank(factors: Factors) -> LowRank:
    users, items = factors.users.flat, factors.items.flat
    draws, k = factors.items.prior_mean.shape
    if draws == 1:
        return LowRank(users, items)
    random = np.random.default_rng(0)
    right = random.standard_normal((len(items), k + _SPARE_DIRECTIONS), np.float32)
    right[:, :k] = items[:, -k:]
    for _ in range(_ITERATIONS):
        left = np.linalg.qr(users @ (items.T @ right)).Q
        right, core = np.linalg.qr(items @ (users.T @ left))
    to_right, strengths, to_left = np.linalg.svd(core / draws, full_matrices=False)
    roots = np.sqrt(strengths[:k])
    summary = [left @ (to_left[:k].T * roots), right @ (to_right[:, :k] * roots)]
    left, right = (np.pad(side, ((0, 0), (0, k - len(roots)))) for side in summary)

    rows, columns = (random.permutation(len(side))[:_COMPARED_IDS] for side in (users, items))
    scores = users[rows] @ items[columns].T / draws
    misses = left[rows] @ right[columns].T - scores
    error = np.sqrt(np.mean(np.square(misses, dtype=np.float64)))
    closeness = (
        f"Each id's factors summarise {draws} draws. They miss the mean score by "
        f"{error:.2g} (root mean square), where its standard deviation is "
        f"{scores.std(dtype=np.float64):.2g}."
    )
    return LowRank(left, right, closeness)
