"""The panel: the cells of a sample of users, from which the spectrum is taken."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.hashes import (
    ALL_HASHES,
    BLOCK,
    id_hash,
    in_sample,
    pair_hashes,
    sample_ceiling,
    sampled_rows,
)
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.statistic import Saved, Statistic
from streamppm_connectors.cells import Cells
from streamppm_native.arrays import Floats, Ints, frozen
from streamppm_native.kernels import i64, kernel, u64

PANEL_CELLS = 1 << 20
USER_CELLS = 1 << 12  # so that a crawler cannot fill the panel
BUCKET_BITS = 14


@dataclass(frozen=True, eq=False)
class Panel(Statistic):
    """Of each user whose hash is at most `ceiling`, the USER_CELLS cells of lowest pair hash.

    The ceiling is the highest that keeps `limit` cells and `max_users` users at most. A limit of 0
    stands for no panel, and so does any merge with one. The order of the cells means nothing.
    """

    user: Ints
    item: Ints
    value: Floats
    limit: int
    max_users: int | None = None
    ceiling: int = ALL_HASHES

    @classmethod
    def empty(cls, scope: Scope) -> Self:
        keys = np.empty(0, np.int64)
        return cls(keys, keys, np.empty(0), PANEL_CELLS if scope.spectrum else 0, scope.max_users)

    def accumulator(self) -> "Keeper":
        return Keeper(self.limit, self.max_users)

    def merge(self, *others: "Panel") -> "Panel":
        parts = (self, *others)
        limit, ceiling = min(part.limit for part in parts), min(part.ceiling for part in parts)
        max_users = min((part.max_users for part in parts if part.max_users), default=None)
        filled = [part for part in parts if len(part.user)]
        bounds = [(part.limit, part.max_users, part.ceiling) for part in filled]
        if bounds == [(limit, max_users, ceiling)]:
            return filled[0]
        keeper = Keeper(limit, max_users, ceiling)
        for part in filled:
            keeper.update(Cells(part.user, part.item, part.value))
        return keeper.freeze(1)[0]

    def is_cut_short(self, cells: int) -> bool:
        """Whether a budget that segments share has left out some of a segment's cells."""
        return 0 < self.limit < min(cells, PANEL_CELLS)

    def within(self, limit: int) -> "Panel":
        """As if it had been kept under this limit, if that is lower."""
        if len(self.user) <= limit:
            return replace(self, limit=min(limit, self.limit))
        return self.merge(Panel(self.user[:0], self.item[:0], self.value[:0], limit))

    def saved(self) -> Saved:
        if not self.limit:
            return NO_PANEL
        columns = {"user": self.user, "item": self.item, "value": self.value}
        return Saved({"limit": self.limit, "ceiling": f"{self.ceiling:x}"}, columns)

    def restored(self, saved: Saved) -> Self:
        if not saved.facts["limit"]:
            return replace(self, limit=0)
        user, item, value = (saved.columns[name] for name in ("user", "item", "value"))
        limit, ceiling = saved.facts["limit"], int(saved.facts["ceiling"], 16)
        return type(self)(user, item, value, limit, self.max_users, ceiling)


NO_PANEL = Saved({"limit": 0}, {})


class Keeper:
    """Fills a buffer 40% larger than the panel, and lowers the ceiling whenever it is full."""

    def __init__(self, limit: int, max_users: int | None, ceiling: int = ALL_HASHES) -> None:
        self._limit, self._max_users, self._ceiling, self._size = limit, max_users, ceiling, 0
        users, items = np.empty(0, np.int64), np.empty(0, np.int64)
        self._columns: tuple[NDArray[Any], NDArray[Any], NDArray[Any]]
        self._columns = users, items, np.empty(0)

    @property
    def _room(self) -> int:
        return self._limit * 7 // 5 + 1

    def _resize(self, cells: int) -> None:
        for column in self._columns:
            column.resize(cells, refcheck=False)  # in place: a copy would double the memory

    def lower_limit(self, limit: int) -> None:
        self._limit = min(limit, self._limit)
        if self._size >= self._room:
            self._lower_exactly()
        self._resize(min(len(self._columns[0]), self._room))

    def update(self, cells: Cells) -> None:
        user, item, value = map(frozen, cells[:3])
        while len(user) and self._limit:
            if self._size == len(self._columns[0]):
                self._resize(min(2 * self._size + len(user), self._room))
            taken, self._size = _append(
                *self._columns, self._size, user, item, value, u64(self._ceiling)
            )
            user, item, value = user[taken:], item[taken:], value[taken:]
            if self._size == self._room:
                self._lower_roughly()
                if self._size > (self._limit + self._room) // 2:
                    self._lower_exactly()

    def _histogram(self) -> tuple[Ints, int]:
        """The cells in each of many ranges of users' hashes, and the bits that a range spans."""
        shift = max(self._ceiling.bit_length() - BUCKET_BITS, 0)
        return _histogram(self._columns[0][: self._size], u64(shift)), shift

    def _lower_roughly(self) -> None:
        """Never below the exact ceiling: a range counts for no more than one user could keep."""
        counts, shift = self._histogram()
        last = np.searchsorted(np.cumsum(counts.clip(max=USER_CELLS)), self._limit, "right")
        self._lower_to((int(last) + 1 << shift) - 1)

    def _lower_exactly(self) -> None:
        if self._histogram()[0].max() > USER_CELLS:
            self._cap_users()
        if self._max_users:
            users = np.unique(self._columns[0][: self._size])
            self._lower_to(sample_ceiling(users, self._max_users))
        self._lower_to(sample_ceiling(self._columns[0][: self._size], self._limit))

    def _lower_to(self, ceiling: int) -> None:
        if ceiling < self._ceiling:
            self._ceiling = ceiling
            self._size = _keep(*self._columns, in_sample(self._columns[0][: self._size], ceiling))

    def _cap_users(self) -> None:
        user, item, value = (column[: self._size] for column in self._columns)
        order, kept = np.argsort(user), np.ones(self._size, bool)
        edges = np.flatnonzero(np.concatenate([[True], np.diff(user[order]) != 0, [True]]))
        for crowded in np.flatnonzero(np.diff(edges) > USER_CELLS):
            rows = order[edges[crowded] : edges[crowded + 1]]
            hashes = pair_hashes(user[rows], item[rows])
            near = hashes <= np.partition(hashes, USER_CELLS)[USER_CELLS]
            kept[rows], rows, hashes = False, rows[near], hashes[near]
            kept[rows[np.lexsort((value[rows], hashes))[:USER_CELLS]]] = True
        self._size = _keep(*self._columns, kept)

    def freeze(self, shards: int) -> list[Panel]:
        if self._size > min(self._limit, USER_CELLS, self._max_users or USER_CELLS):
            self._lower_roughly()
            self._lower_exactly()
        self._resize(self._size)
        user, item, value = self._columns
        ceiling = self._ceiling if self._limit else ALL_HASHES
        return [Panel(user, item, value, self._limit, self._max_users, ceiling)]


@kernel
def _append(
    users: Ints,
    items: Ints,
    values: Floats,
    size: int,
    user: NDArray[Any],
    item: NDArray[Any],
    value: NDArray[Any],
    ceiling: np.uint64,
) -> tuple[int, int]:
    """Stops when the buffer is full. Returns the rows that it passed, and the new size."""
    rows = sampled_rows(user, ceiling)
    taken = min(len(rows), len(users) - size)
    for step in range(taken):
        row, to = rows[step], u64(size + step)
        users[to], items[to], values[to] = user[row], item[row], value[row]
    return i64(rows[taken]) if taken < len(rows) else len(user), size + taken


@kernel
def _keep(users: Ints, items: Ints, values: Floats, kept: NDArray[np.bool_]) -> int:
    size = 0
    for row in range(len(kept)):
        to = u64(size)
        users[to], items[to], values[to] = users[row], items[row], values[row]
        size += kept[row]
    return size


@kernel
def _histogram(users: Ints, shift: np.uint64) -> Ints:
    counts, ranges = np.zeros(1 << BUCKET_BITS, np.int64), np.empty(BLOCK, np.uint64)
    for start in range(0, len(users), BLOCK):
        some = users[start : start + BLOCK]
        for row in range(len(some)):  # a loop of its own, so that it uses vector registers
            ranges[row] = id_hash(some[row]) >> shift
        for row in range(len(some)):
            counts[ranges[row]] += 1
    return counts
