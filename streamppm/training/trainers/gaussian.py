"""What the Gaussian methods share: a side's factors and prior, and its least-squares update."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamppm.training.arrays import Floats
from streamppm.training.factors import Factors, Side
from streamppm.training.kernels import ridge_rows
from streamppm.training.matrix import Block, Rows
from streamppm.training.setting import Prior
from streamppm.training.trainers.base import Trainer


@dataclass
class GaussianSide:
    """One vector for each of `rows`, under the prior N(mean, covariance)."""

    rows: Rows
    vectors: Floats
    mean: Floats
    covariance: Floats

    @classmethod
    def draw(cls, rows: Rows, prior: Prior, k: int, random: np.random.Generator) -> "GaussianSide":
        # A spherical prior is the same model after any rotation. With its mean turned onto the
        # first axis, that factor acts as a bias, and diagonal covariances can tell it apart.
        mean = np.zeros(k)
        mean[0] = prior.mean * np.sqrt(k)
        vectors = random.normal(mean, np.sqrt(prior.variance), (len(rows), k))
        return cls(rows, vectors, mean, prior.variance * np.eye(k))

    def prior_loss(self, shifts: Floats | float = 0.0) -> float:
        deviations = self.vectors - self.mean - shifts
        return 0.5 * float(np.trace(np.linalg.solve(self.covariance, deviations.T @ deviations)))

    def as_point(self) -> Side:
        return Side.point(self.vectors, self.mean, self.covariance)


class Fit(NamedTuple):
    squared_error: float
    gram_diagonal: Floats


class GaussianTrainer(Trainer):
    def start(self) -> None:
        setting = self.setting
        self.users = GaussianSide.draw(self.matrix.users, setting.user, setting.k, self.random)
        self.items = GaussianSide.draw(self.matrix.items, setting.item, setting.k, self.random)
        self.noise_variance = setting.noise_variance
        self.squared_error = np.inf

    def regress(
        self,
        side: GaussianSide,
        other: GaussianSide,
        *,
        shifts: Floats | float = 0.0,
        extra_diagonal: Floats | None = None,
        jitter: Floats | None = None,
    ) -> Fit:
        """Move `side` to its posterior mode given `other`. `shifts` moves each row's prior mean."""
        penalty = self.noise_variance * np.linalg.inv(side.covariance)
        side.vectors[:] = (side.mean + shifts) @ penalty
        diagonal, errors = np.empty_like(side.vectors), np.empty(len(side.rows))

        def solve(span: slice, block: Block) -> None:
            zeros = np.zeros(side.vectors[span].shape)
            ridge_rows(
                *block,
                float(self.setting.offset),
                other.vectors,
                penalty,
                zeros if extra_diagonal is None else extra_diagonal[span],
                zeros if jitter is None else jitter[span],
                side.vectors[span],
                diagonal[span],
                errors[span],
            )

        self.workers.each_block(side.rows, solve)
        return Fit(float(errors.sum()), diagonal)

    def factors(self) -> Factors:
        users, items = self.users.as_point(), self.items.as_point()
        return Factors(users, items, self.setting.offset, self.noise_variance)
