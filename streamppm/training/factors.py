"""What a trainer learns, addressed by position. Position −1 is an id that it never saw."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm_native.arrays import Floats, Ints

_BATCH_ENTRIES = 1 << 21
_TYPICAL_CELLS = 2000


@dataclass(frozen=True)
class FactorSide:
    """The users' or the items' factors. A point estimate is a posterior with one draw."""

    vectors: NDArray[Any]  # ids × draws × K
    prior_mean: Floats  # draws × K
    prior_covariance: Floats  # draws × K × K

    @classmethod
    def point(cls, vectors: NDArray[Any], mean: Floats, covariance: Floats) -> "FactorSide":
        return cls(vectors[:, None, :], mean[None], covariance[None])

    @property
    def flat(self) -> NDArray[Any]:
        """A row an id, with its draws side by side."""
        return self.vectors.reshape(len(self.vectors), -1)

    def take(self, positions: Ints) -> Floats:
        vectors: Floats = self.vectors[positions].astype(np.float64, copy=False)
        vectors[positions < 0] = self.prior_mean
        return vectors


@dataclass(frozen=True)
class Factors:
    """A cell's score is its user's vector times its item's, averaged over draws, less `offset`."""

    users: FactorSide
    items: FactorSide
    offset: float = 0.0
    noise_variance: float | None = None

    def scores(self, users: Ints, items: Ints) -> Floats:
        scores = np.empty(len(users))
        for batch in self._batches(len(users)):
            draws = _dot(self.users.take(users[batch]), self.items.take(items[batch]))
            scores[batch] = draws.mean(axis=1)
        return scores - self.offset

    def score_all_items(self, users: Ints) -> NDArray[Any]:
        """A users × items table of scores."""
        items, draws = self.items.flat, len(self.items.prior_mean)
        left = self.users.take(users).reshape(len(users), -1) / draws
        scores = left.astype(items.dtype) @ items.T
        return np.subtract(scores, self.offset, dtype=np.float64) if self.offset else scores  # type: ignore[no-any-return]

    def score_variances(self, users: Ints, items: Ints) -> Floats:
        """The variance of scores over draws, and over the prior of an unknown id."""
        variances = np.empty(len(users))
        user_spread, item_spread = self.users.prior_covariance, self.items.prior_covariance
        both_unknown = np.einsum("dab,dab->d", user_spread, item_spread).mean()
        for batch in self._batches(len(users)):
            left, right = self.users.take(users[batch]), self.items.take(items[batch])
            new_user, new_item = users[batch] < 0, items[batch] < 0
            total = _dot(left, right).var(axis=1) + both_unknown * (new_user & new_item)
            total[new_user] += _quadratic(right[new_user], user_spread)
            total[new_item] += _quadratic(left[new_item], item_spread)
            variances[batch] = total
        return variances

    def predictive_sds(self, users: Ints, items: Ints) -> Floats:
        """With the noise."""
        return np.sqrt(self.score_variances(users, items) + (self.noise_variance or 0))

    def typical_sd(self, starts: Ints, columns: NDArray[Any]) -> float:
        """The predictive one, over some of the cells that were trained on."""
        cells = np.arange(0, len(columns), len(columns) // _TYPICAL_CELLS + 1)
        users = np.searchsorted(starts, cells, "right") - 1
        return float(np.mean(self.predictive_sds(users, columns[cells]) ** 2) ** 0.5)

    def _batches(self, size: int) -> list[slice]:
        step = max(1, _BATCH_ENTRIES // self.users.prior_mean.size)
        return [slice(first, first + step) for first in range(0, size, step)]


def _dot(left: Floats, right: Floats) -> Floats:
    products: Floats = np.einsum("ndk,ndk->nd", left, right)
    return products


def _quadratic(vectors: Floats, covariances: Floats) -> Floats:
    forms: Floats = np.einsum("nda,dab,ndb->n", vectors, covariances, vectors)
    return forms / len(covariances)
