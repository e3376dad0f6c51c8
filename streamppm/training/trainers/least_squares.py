"""The parts of weighted ALS that also serve to solve one side again after training."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamppm.estimators.likelihoods.gaussian import GaussianPriors
from streamppm.training.conjugate import Singles
from streamppm.training.factors import Factors, FactorSide
from streamppm.training.matrix import Matrix
from streamppm.training.trainers.base import Setting
from streamppm.training.workers import Workers


class ClickWeights(NamedTuple):
    is_weighted: bool
    scale: np.float32 = np.float32(1)

    @classmethod
    def of(cls, matrix: Matrix, setting: Setting) -> Self:
        """Those whose mean is α."""
        rows, unscaled = matrix.users, cls(setting.variant["weighted"])
        totals = [
            (float(weights.sum(dtype=np.float64)), int(np.count_nonzero(weights)))
            for weights in (unscaled(rows.block(span).values) for span in rows.spans())
        ]
        total, clicks = map(sum, zip(*totals, strict=True))
        return unscaled._replace(scale=np.float32(setting.variant["alpha"] * clicks / (total or 1)))

    def __call__(self, values: NDArray[Any]) -> Singles:
        """A value of 0 or less is no click."""
        weights = (values > 0).astype(np.float32)
        if self.is_weighted:
            weights += np.log1p(values.clip(0, 1e38), dtype=np.float32)
        return weights * self.scale


def penalty_of(setting: Setting) -> float:
    assert isinstance(setting.priors, GaussianPriors)
    return setting.priors.user.regularization


def turn_to_axes(own: Singles, other: Singles, penalty: float, workers: Workers) -> Singles:
    """Turns both sides until the Gram matrix of `other` is diagonal, with the strongest factor
    first. Returns that diagonal plus λ."""
    squares, axes = np.linalg.eigh(gram(other, workers))
    rotation = axes[:, ::-1].astype(np.float32, "C")
    workers.map(
        lambda chunk: np.copyto(chunk, chunk @ rotation), row_chunks(own) + row_chunks(other)
    )
    return np.asarray(squares[::-1].clip(min=0) + penalty, np.float32)


def as_factors(users: Singles, items: Singles, setting: Setting) -> Factors:
    # The prior's zero mean would tie every item for an unknown user: use the average vector.
    covariance = np.eye(users.shape[1]) / penalty_of(setting)
    left, right = (
        FactorSide.point(each, each.mean(axis=0, dtype=np.float64), covariance)
        for each in (users, items)
    )
    return Factors(left, right)


def gram(vectors: Singles, workers: Workers) -> NDArray[Any]:
    parts = workers.map(lambda chunk: chunk.T @ chunk, row_chunks(vectors))
    return sum(parts, np.zeros(parts[0].shape))


def row_chunks(vectors: Singles) -> list[Singles]:
    """Their number does not depend on the threads, so neither does any sum."""
    rows = max(1024, len(vectors) // 128)
    return [vectors[first : first + rows] for first in range(0, len(vectors), rows)]
