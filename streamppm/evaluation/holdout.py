"""Split cells by hash, and score predictions of the held-out ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamppm.accumulators.hashes import id_hashes
from streamppm.training.matrix import Chunk, Matrix, locate
from streamppm_connectors.values.arrays import Floats, Ints, Mask

TOP = 20
_TABLE_CELLS = 1 << 22


def uniform_hash(seed: int, *keys: Ints) -> Floats:
    """A number in [0, 1) for each tuple of keys, the same on every machine (SplitMix64's mix)."""
    state = np.full(len(keys[0]), seed % 2**64, np.uint64)
    for key in (np.zeros(1, np.int64), *keys):  # the first round spreads the seed
        state = id_hashes(state.view(np.int64) ^ key)
    return (state >> np.uint64(11)) / 2.0**53


def select(cells: Chunk, mask: Mask) -> Chunk:
    return cells[0][mask], cells[1][mask], cells[2][mask]


def split(cells: Chunk, share: float, seed: int, fold: int = 0) -> tuple[Chunk, Chunk]:
    """Training and held-out cells. All rows of one pair fall on the same side, and no two
    folds hold out the same cell."""
    held = uniform_hash(seed, cells[0], cells[1]) // share == fold
    return select(cells, ~held), select(cells, held)


@dataclass(frozen=True)
class Measure:
    """A ratio Σ totals / Σ weights over users, or its square root.

    Standard errors treat users, not cells, as independent: one user's errors go together.
    """

    users: Ints  # keys
    totals: Floats
    weights: Floats
    root: bool = False

    def __add__(self, other: "Measure") -> "Measure":
        """Pool two folds, user by user."""
        users, rows = np.unique(np.concatenate([self.users, other.users]), return_inverse=True)
        totals = _sums(rows, np.concatenate([self.totals, other.totals]))
        weights = _sums(rows, np.concatenate([self.weights, other.weights]))
        return Measure(users, totals, weights, self.root)

    @property
    def value(self) -> float:
        return float((self.totals.sum() / self.weights.sum()) ** (0.5 if self.root else 1))

    @property
    def standard_error(self) -> float:
        return _spread(self._influences())

    def standard_error_of_gap(self, other: "Measure") -> float:
        """The standard error of the difference from a measure on the same users."""
        return _spread(self._influences() - other._influences())

    def _influences(self) -> Floats:
        weight = self.weights.sum()
        influences: Floats = (self.totals - self.weights * self.totals.sum() / weight) / weight
        return influences / (2 * self.value) if self.root and self.value else influences


def _spread(influences: Floats) -> float:
    count = len(influences)
    return float(np.sqrt(np.sum(influences**2) * count / max(count - 1, 1)))


def rmse(held_out: Chunk, predictions: Floats) -> Measure:
    users, rows = np.unique(held_out[0], return_inverse=True)
    totals = _sums(rows, (predictions - held_out[2]) ** 2)
    return Measure(users, totals, _sums(rows), root=True)


def _sums(rows: Ints, amounts: Floats | None = None) -> Floats:
    return np.bincount(rows, amounts).astype(np.float64)


class Ranking:
    """Ranks, for each user, the items they have no training cell for.

    The targets are the positive held-out cells whose user and item both occur in training.
    """

    def __init__(self, training: Matrix, held_out: Chunk) -> None:
        self._training = training
        users = locate(training.users.keys, held_out[0])
        items = locate(training.items.keys, held_out[1])
        usable = (users >= 0) & (items >= 0) & (held_out[2] > 0)
        cells = np.column_stack([users[usable], items[usable]])
        pairs, pair_of_cell = np.unique(cells, axis=0, return_inverse=True)
        self._counts = _sums(pair_of_cell, held_out[2][usable])
        self.users, self._rows = np.unique(pairs[:, 0], return_inverse=True)
        self._items = pairs[:, 1]

    @property
    def size(self) -> int:
        return len(self._items)

    def measure(self, score_all_items: Callable[[Ints], Floats]) -> tuple[Measure, Measure]:
        """Recall in the top 20, averaged over users, and the log-likelihood of a held-out unit
        of count: the log of its item's share of the user's scores, whatever their scale."""
        seen = self._training.users
        hits, log_shares = np.empty(self.size), np.empty(self.size)
        step = max(1, _TABLE_CELLS // len(self._training.items))
        for first in range(0, len(self.users), step):
            users = self.users[first : first + step]
            scores = score_all_items(users)
            for row, user in enumerate(users):
                scores[row, seen.columns[seen.starts[user] : seen.starts[user + 1]]] = -np.inf
            targets = slice(*np.searchsorted(self._rows, [first, first + step]))
            rows = self._rows[targets] - first
            target_scores = scores[rows, self._items[targets]]
            hits[targets] = _chance_in_top(scores, rows, target_scores)
            tiny = np.finfo(np.float64).tiny
            totals = np.maximum(scores, tiny, out=scores).sum(axis=1)
            log_shares[targets] = np.log(np.maximum(target_scores, tiny)) - np.log(totals[rows])
        keys, rows, counts = seen.keys[self.users], self._rows, self._counts
        recall = Measure(keys, _sums(rows, hits) / _sums(rows), np.ones(len(keys)))
        return recall, Measure(keys, _sums(rows, counts * log_shares), _sums(rows, counts))


def _chance_in_top(scores: Floats, rows: Ints, target_scores: Floats) -> Floats:
    """1 inside the top and 0 outside; items tied at its edge share the places left."""
    top = min(TOP, scores.shape[1])
    best = np.partition(scores, -top, axis=1)[:, -top:]
    edge = best[:, :1]
    tied_share = (best == edge).sum(axis=1) / np.count_nonzero(scores == edge, axis=1)
    edges = edge[rows, 0]
    chances: Floats = np.where(target_scores == edges, tied_share[rows], target_scores > edges)
    return chances
