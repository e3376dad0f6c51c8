"""The exposure model `popularity`: a cell's chance follows its user's activity and its item's
popularity, whatever its value."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamppm_native.arrays import Floats, Ints
from streamppm_native.kernels import kernel

ODDS = 3.0 ** np.arange(-4, 30)  # of the quantiles that are kept: 3 to 1 is the upper quartile
_IDS_AT_ONCE = 1 << 16


class Tally(NamedTuple):
    """How many ids have each number of cells."""

    cells: NDArray[Any]  # ascending
    ids: Ints

    @classmethod
    def of(cls, cells: NDArray[Any]) -> Self:
        return cls(*np.unique(cells, return_counts=True))

    @property
    def median(self) -> float:
        return float(self.cells[np.searchsorted(np.cumsum(self.ids), self.ids.sum() // 2, "right")])

    @property
    def log_variance(self) -> float:
        shares, logs = self.ids / self.ids.sum(), np.log(self.cells)
        return float(shares @ (logs - shares @ logs) ** 2)


@dataclass(frozen=True)
class CellsPrior:
    """Of the number of an id's cells. Logs cut their rare ids and cap their busy ones, which no
    family of two or three numbers follows. So it is given by quantiles."""

    mean: float
    log_sd: float  # of the ids' weights, without the chance that the cells add
    levels: list[float]
    quantiles: list[int]

    @classmethod
    def matched(cls, sizes: Tally) -> Self:
        counts, ids = sizes
        end, shares = 0.5 / ids.sum(), ids / ids.sum()
        levels = np.unique(np.append(ODDS / (1 + ODDS), 0).clip(end, 1 - end))
        quantiles = counts[np.searchsorted(np.cumsum(ids), levels * ids.sum())]
        # Chance adds about 1/n to the variance of log n, and next to nothing where n is 1.
        chance = float(shares @ ((counts - 1) / counts**2))
        log_sd = math.sqrt(max(sizes.log_variance - chance, 0))
        return cls(float(shares @ counts), log_sd, levels.tolist(), list(map(int, quantiles)))

    def at(self, levels: Floats) -> Floats:
        """Between two quantiles, the number of cells is a power of the odds."""
        known, wanted = (np.log(each / (1 - each)) for each in (np.array(self.levels), levels))
        return np.asarray(np.exp(np.interp(wanted, known, np.log(self.quantiles))).round())

    def descending(self, ids: int, cells: int) -> Iterator[Ints]:
        """The cells of so many ids, in runs. Those above the fewest are scaled to the total."""

        def above_fewest(first: int) -> Floats:
            ranks = np.arange(first, min(first + _IDS_AT_ONCE, ids))
            return self.at(1 - (ranks + 0.5) / ids) - fewest

        fewest, firsts, owed = self.quantiles[0], range(0, ids, _IDS_AT_ONCE), 0.5
        scale = max(cells - fewest * ids, 0) / (sum(above_fewest(f).sum() for f in firsts) or 1)
        for first in firsts:
            totals = owed + scale * np.cumsum(above_fewest(first))
            owed = totals[-1] % 1
            yield np.asarray(fewest + np.diff(np.floor(totals), prepend=0), np.int64)


@dataclass(frozen=True)
class Popularity:
    activity: CellsPrior
    popularity: CellsPrior
    shape: tuple[int, int]  # of the ids that occur
    cells: int

    def draw(
        self, random: np.random.Generator, most_users: int, most_cells: int
    ) -> Iterator[tuple[int, Ints, Ints]]:
        """Blocks of users, the busiest first: their number, and their cells' users and items.

        A user picks items in proportion to the cells that each still lacks. Independent chances
        would leave a third of the rarest items with no cell, and the log with another shape.
        """
        lacking = np.concatenate(list(self.popularity.descending(self.shape[1], self.cells)))
        tree = np.zeros(2 << (len(lacking) - 1).bit_length(), np.int64)
        _plant(tree, lacking)
        for wanted in self.activity.descending(self.shape[0], self.cells):
            wanted = wanted.clip(max=len(lacking))
            step = max(min(most_users, most_cells // int(wanted.max())), 1)
            for block in np.split(wanted, range(step, len(wanted), step)):
                yield len(block), *_pick(random, block, tree)


@kernel
def _plant(tree: Ints, leaves: Ints) -> None:
    """A node is the sum of its two children, and the second half of the tree is its leaves."""
    for leaf in range(len(leaves)):
        tree[len(tree) // 2 + leaf] = leaves[leaf]
    for node in range(len(tree) // 2 - 1, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def _add(tree: Ints, node: int, amount: int) -> None:
    while node:
        tree[node] += amount
        node >>= 1


@kernel
def _pick(random: np.random.Generator, wanted: Ints, tree: Ints) -> tuple[Ints, Ints]:
    users, items = np.empty(wanted.sum(), np.int64), np.empty(wanted.sum(), np.int64)
    lacked, leaves, size = np.empty_like(items), len(tree) // 2, 0
    for user in range(len(wanted)):
        first = size
        while size < first + wanted[user] and tree[1]:
            node, place = 1, int(random.random() * tree[1])
            while node < leaves:
                is_right = place >= tree[2 * node]
                place -= is_right * tree[2 * node]
                node = 2 * node + is_right
            users[size], items[size], lacked[size] = user, node - leaves, tree[node]
            _add(tree, node, -lacked[size])  # so that this user cannot pick it again
            size += 1
        for cell in range(first, size):
            _add(tree, items[cell] + leaves, lacked[cell] - 1)
    return users[:size], items[:size]
