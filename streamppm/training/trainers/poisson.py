"""Gamma-Poisson factorization by coordinate-ascent variational inference.

The updates are those of Gopalan, Hofman and Blei, "Scalable Recommendation with Poisson
Factorization", without the hierarchy.
"""

import numpy as np
from scipy.special import digamma, gammaln

from streamppm.training.arrays import Floats
from streamppm.training.factors import Factors, Side
from streamppm.training.kernels import allocate_counts, geometric_means
from streamppm.training.matrix import Block, Rows
from streamppm.training.setting import Prior
from streamppm.training.trainers.base import Trainer

_START_SHAPE = 100.0


class GammaSide:
    """An independent Gamma posterior for each entry of each row's vector."""

    def __init__(self, rows: Rows, prior: Prior, k: int, random: np.random.Generator) -> None:
        self.rows, self.prior = rows, prior
        # Not a draw from the prior: under a small shape, nearly every entry would start dead.
        self.means = random.gamma(_START_SHAPE, prior.mean / _START_SHAPE, (len(rows), k))
        self.shapes = np.ones_like(self.means)
        self.geometric = np.empty_like(self.means)
        geometric_means(self.shapes, self.means, self.geometric)

    def divergence(self, span: slice) -> Floats:
        """Each row's Kullback-Leibler divergence from the prior."""
        shapes, means = self.shapes[span], self.means[span]
        shape, rate = self.prior.shape, self.prior.rate
        terms = (shapes - shape) * digamma(shapes) - gammaln(shapes) + gammaln(shape)
        terms += shape * np.log(shapes / (means * rate)) + rate * means - shapes
        by_row: Floats = terms.sum(axis=1)
        return by_row

    def as_point(self) -> Side:
        k = self.means.shape[1]
        return Side.point(self.means, np.full(k, self.prior.mean), self.prior.variance * np.eye(k))


class PoissonMF(Trainer):
    default_sweeps = 60

    def start(self) -> None:
        setting = self.setting
        self.users = GammaSide(self.matrix.users, setting.user, setting.k, self.random)
        self.items = GammaSide(self.matrix.items, setting.item, setting.k, self.random)
        self._total_count = float(self.matrix.users.values.sum(dtype=np.float64))

    def sweep(self) -> None:
        self._update(self.users, self.items)
        self._update(self.items, self.users)

    def _update(self, side: GammaSide, other: GammaSide) -> None:
        exposure = self._exposure(side, other)

        def update(span: slice, block: Block) -> None:
            shapes, means, geometric = side.shapes[span], side.means[span], side.geometric[span]
            allocate_counts(*block, geometric, other.geometric, shapes, np.empty(0))
            shapes += side.prior.shape
            np.add(exposure[span], side.prior.rate, out=means)
            np.divide(shapes, means, out=means)
            geometric_means(shapes, means, geometric)

        self.workers.each_block(side.rows, update)

    def _exposure(self, side: GammaSide, other: GammaSide) -> Floats:
        """For each row, the other side's means summed over the cells that count as observed."""
        if self.setting.absent == "missing":
            return self.workers.sum_over_cells(side.rows, other.means)
        return np.broadcast_to(other.means.sum(axis=0), side.means.shape)

    def loss(self) -> float:
        """The negative evidence lower bound, for each unit counted."""
        users, items = self.users, self.items
        exposure = self._exposure(users, items)
        user_losses, item_losses = np.empty(len(users.rows)), np.empty(len(items.rows))

        def measure_users(span: slice, block: Block) -> None:
            geometric = users.geometric[span]
            log_rates = np.empty(len(geometric))
            allocate_counts(*block, geometric, items.geometric, geometric.copy(), log_rates)
            expected = (users.means[span] * exposure[span]).sum(axis=1)
            user_losses[span] = expected - log_rates + users.divergence(span)

        def measure_items(span: slice, block: Block) -> None:
            item_losses[span] = items.divergence(span)

        self.workers.each_block(users.rows, measure_users)
        self.workers.each_block(items.rows, measure_items)
        return float(user_losses.sum() + item_losses.sum()) / (self._total_count or 1.0)

    def factors(self) -> Factors:
        return Factors(self.users.as_point(), self.items.as_point())
