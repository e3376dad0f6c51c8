"""Turns factors that describe a log's whole past into factors for its present.

A log is exposure times relevance. With `now` and `ever` an item's recent and all-time shares of
the new pairs, and u solved once more with the user's latest cells weighed most,

    score = u · v × (now / ever)^strength + popularity × now / |now|

After De Pauw and Goethals, "Discrete-event Tensor Factorization".
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from streamppm.estimators.trend import PSEUDO_CLICKS
from streamppm.training.conjugate import Singles, improve_rows
from streamppm.training.factors import Factors
from streamppm.training.matrix import Matrix, RowBlock, SparseRows
from streamppm.training.timing.cell_times import CellTimes
from streamppm.training.trainers.base import Setting
from streamppm.training.trainers.least_squares import ClickWeights, penalty_of, turn_to_axes
from streamppm.training.workers import Workers
from streamppm_native.arrays import Floats

BINGE = 5  # a user with more recent pairs than this counts as about their root: one is no trend
DOUBT = 2  # a rise that rests on so few pairs is half believed
_STEPS = 6  # of conjugate gradients


@dataclass(frozen=True)
class Adjustment:
    """The fields are keys of the JSON. The defaults change no score of a new item."""

    half_life_days: float | None = None
    strength: float = 0.0
    popularity: float = 0.0
    memory: float | None = None  # a cell weighs half if its user has so many later ones
    own_weight: float = 1.0  # what a row adds to its item's score, in lists that hold seen items
    own_fades: bool = True
    checked_users: int = 0

    @property
    def moves_factors(self) -> bool:
        return bool(self.strength or self.popularity or self.memory)

    def own_rows(self, times: CellTimes) -> Singles:
        return times.faded if self.own_fades else times.rows


class Exposure(NamedTuple):
    """Each item's share of the pairs, by when they were new."""

    now: Floats
    ever: Floats

    @classmethod
    def of(cls, matrix: Matrix, times: CellTimes, half_life_days: float) -> Self:
        users, size = matrix.users, len(matrix.items)
        recent, ever, pairs = np.zeros(size), np.zeros(size), 0.0
        for span in users.spans():
            starts = users.starts[span.start : span.stop + 1]
            cells = slice(starts[0], starts[-1])
            ages, items = times.first[cells].astype(np.float64), users.columns[cells]
            weights = np.exp2(-(ages - times.present).clip(0) / half_life_days)
            by_user = np.add.reduceat(weights, starts[:-1] - starts[0])
            weights *= np.repeat((1 + by_user / BINGE) ** -0.5, np.diff(starts))
            recent += np.bincount(items, weights, size)
            ever += np.bincount(items, np.isfinite(ages), size)
            pairs += by_user.sum()
        recent *= pairs / (recent.sum() or 1)
        ever /= ever.sum()
        smoothing = PSEUDO_CLICKS * np.count_nonzero(ever)
        changes = np.divide(recent, ever, out=np.zeros(size), where=ever > 0) + smoothing
        changes /= pairs + smoothing
        now = ever * changes ** np.where(changes > 1, recent / (recent + DOUBT), 1)
        return cls(now / now.sum(), ever)

    def scales(self, strength: float) -> Singles:
        ratios = np.divide(self.now, self.ever, out=np.ones(len(self.now)), where=self.ever > 0)
        return (ratios**strength).astype(np.float32)

    @property
    def popular(self) -> Singles:
        return (self.now / np.linalg.norm(self.now)).astype(np.float32)

    def apply(self, users: Singles, items: Singles, adjustment: Adjustment) -> None:
        """Popularity takes the place of the weakest factor, which is the last."""
        items *= self.scales(adjustment.strength)[:, None]
        if adjustment.popularity:
            users[:, -1], items[:, -1] = 1, adjustment.popularity * self.popular


class Refitting(NamedTuple):
    """Solves users' vectors again, for item vectors that stay as they are."""

    items: Singles
    diagonal: Singles
    weights: ClickWeights
    workers: Workers

    @classmethod
    def of(cls, factors: Factors, matrix: Matrix, setting: Setting, workers: Workers) -> Self:
        """Turns the factors in place, which changes no score."""
        users, items = factors.users.flat, factors.items.flat
        diagonal = turn_to_axes(users, items, penalty_of(setting), workers)
        return cls(items, diagonal, ClickWeights.of(matrix, setting), workers)

    def solve(self, vectors: Singles, rows: SparseRows, times: CellTimes, memory: float) -> None:
        def improve(span: slice, block: RowBlock) -> None:
            ranks = times.ranks(rows.starts[span.start : span.stop + 1])
            weights = (self.weights(block.values) / (1 + ranks / memory)).astype(np.float32)
            how = (weights, self.items, self.diagonal, _STEPS)
            improve_rows(block.starts, block.columns, *how, vectors[span])

        self.workers.each_block(rows, improve, 2 * _STEPS * self.items.shape[1])
