"""The reserve: a coarser sample of users than the panel, which is larger where cells are sparse.

Factors show only among cells that share users and items, and a sample of users leaves each item a
part of its cells. Every rule that ends the sample holds all the more when cells are added, so it is
the same for any order of them.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators import panel
from streamppm.accumulators.hashes import BLOCK, Hashes, id_hash, id_hashes, sampled_rows
from streamppm.accumulators.links import ITEM_BITS, ITEM_MASK, Pilot, links_reached
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.statistic import Saved, Statistic
from streamppm_connectors.cells import Cells
from streamppm_native.arrays import Ints, frozen
from streamppm_native.kernels import i64, kernel, u64

MOST_PANELS, ENOUGH_PANELS = 16, 2  # its cells, and those that are well linked, in panels' limits
WELL_LINKED = 1 << 13  # links: then factors show that carry a fortieth of the variance
# Eight to each halving. None parts the cells of a user.
CEILINGS = [(steps << shift) - 1 for shift in range(60, 31, -1) for steps in range(16, 8, -1)]
SPARSE_LEVEL = 24  # past it, so few rows are wanted that it pays to pick them first
Values = NDArray[np.float32]
# The latest pilots of the threads that read one log. Their cells will be merged, so together they
# show far sooner what need not be kept.
Peers = dict[object, Pilot]
MOST_PEERS = 8  # whose pilots the others read


def most_cells() -> int:
    return MOST_PANELS * panel.PANEL_CELLS


@dataclass(frozen=True, eq=False)
class Reserve(Statistic):
    """The cells of the users whose hash is at most the ceiling of its `level`, in any order.

    The level is the last that keeps enough well-linked cells, or else the first within the limits.
    A limit of 0 stands for no reserve, and so does any merge with one.
    """

    keys: Hashes
    values: Values
    limit: int
    max_users: int | None = None
    level: int = 0

    @property
    def ceiling(self) -> int:
        return CEILINGS[self.level]

    @classmethod
    def empty(cls, scope: Scope) -> Self:
        limit = most_cells() if scope.spectrum else 0
        return cls(np.empty(0, np.uint64), np.empty(0, np.float32), limit, scope.max_users)

    def accumulator(self) -> "Reserver":
        return Reserver(self.limit, self.max_users)

    def merge(self, *others: "Reserve") -> "Reserve":
        parts = (self, *others)
        limit, level = min(part.limit for part in parts), max(part.level for part in parts)
        max_users = min((part.max_users for part in parts if part.max_users), default=None)
        filled = [part for part in parts if len(part.keys)]
        bounds = [(part.limit, part.max_users, part.level) for part in filled]
        if bounds == [(limit, max_users, level)]:
            return filled[0]
        reserver = Reserver(limit, max_users, level)
        reserver.absorb(filled)
        return reserver.freeze(1)[0]

    def within(self, limit: int) -> "Reserve":
        """As if it had been kept under this limit, if that is lower."""
        if len(self.keys) <= limit:
            return replace(self, limit=min(limit, self.limit))
        return self.merge(Reserve(self.keys[:0], self.values[:0], limit))

    def without(self, users: Ints) -> Self:
        """The rare user whose hash begins as one of theirs goes too."""
        stay = ~np.isin(self.keys >> u64(ITEM_BITS), id_hashes(users) >> u64(ITEM_BITS))
        return replace(self, keys=self.keys[stay], values=self.values[stay])

    def saved(self) -> Saved:
        if not self.limit:
            return panel.NO_PANEL
        facts = {"limit": self.limit, "ceiling": f"{self.ceiling:x}"}
        return Saved(facts, {"key": self.keys, "value": self.values})

    def restored(self, saved: Saved) -> "Reserve":
        """What was saved may also be a panel, whose cells then begin it."""
        facts, columns = saved
        if not facts["limit"]:
            return replace(self, limit=0)
        level = bisect_left(CEILINGS, -int(facts["ceiling"], 16), key=lambda each: -each)
        if "key" in columns:
            return Reserve(columns["key"], columns["value"], facts["limit"], self.max_users, level)
        reserver = Reserver(most_cells(), self.max_users, level)
        reserver.update(Cells(columns["user"], columns["item"], columns["value"]))
        return reserver.freeze(1)[0]


class Reserver:
    """Fills a buffer, and moves to the level that its cells call for whenever that is full."""

    def __init__(self, limit: int, max_users: int | None, level: int = 0) -> None:
        self._limit, self._max_users, self._level = limit, max_users, level
        self._keys, self._values, self._size = np.empty(0, np.uint64), np.empty(0, np.float32), 0
        self._room = panel.PANEL_CELLS
        self.peers: Peers = {}
        self._name = object()

    def lower_limit(self, limit: int) -> None:
        self._limit = min(limit, self._limit)

    def _grow(self, cells: int) -> None:
        """With room to spare, since pages cost nothing until they are written, and a copy does."""
        if cells > len(self._keys):
            keys, values = self._keys[: self._size], self._values[: self._size]
            spare = cells + self._limit * 5 // 4 if cells > panel.PANEL_CELLS else 4 * cells
            self._keys, self._values = np.empty(spare, np.uint64), np.empty(spare, np.float32)
            self._keys[: self._size], self._values[: self._size] = keys, values

    def update(self, cells: Cells) -> None:
        if self._limit:
            (user, item, value), ceiling = map(frozen, cells[:3]), u64(CEILINGS[self._level])
            if self._level > SPARSE_LEVEL:
                rows = sampled_rows(user, ceiling)
                user, item, value = (frozen(each.take(rows)) for each in (user, item, value))
            self._grow(self._size + len(user))
            self._size = _append(self._keys, self._values, self._size, user, item, value, ceiling)
            if self._size > min(self._room, self._limit * 5 // 4):
                self._settle()

    def absorb(self, parts: list[Reserve]) -> None:
        """The limit is met before any cell is copied."""
        if self._limit:
            self._level = _first_within(self._limit, [part.keys for part in parts], self._level)
            for part in parts:
                self.add(part.keys, part.values)

    def add(self, keys: Hashes, values: Values) -> None:
        """Cells of another reserve."""
        self._grow(self._size + len(keys))
        self._size = self._copied(keys, values, self._size)

    def _copied(self, keys: Hashes, values: Values, to: int) -> int:
        ceiling = u64(CEILINGS[self._level])
        return _copy_up_to(frozen(keys), frozen(values), ceiling, self._keys, self._values, to)

    def _settle(self) -> None:
        keys, before = self._keys[: self._size], self._level
        level = _first_within(self._limit, [keys], before)
        if self._max_users and len(keys) > self._max_users // 2:
            # A tenth to spare, so that each is among the sampled users even if two hashes meet.
            users = np.unique(keys & ~u64(ITEM_MASK))
            level = _first_within(self._max_users * 9 // 10, [users], level)
        self._level, growth = level, 2.0
        if level or len(keys) > panel.PANEL_CELLS:
            pilots = self.peers | {self._name: Pilot.of(keys)}
            if len(pilots) <= MOST_PEERS:
                self.peers[self._name] = pilots[self._name]
            self._level, growth = _last_well_linked(pilots.values(), level)
        if self._level > before:
            self._size = self._copied(keys, self._values[: self._size], 0)
        self._room = max(int(self._size * growth), panel.PANEL_CELLS)

    def freeze(self, shards: int) -> list[Reserve]:
        self._settle()
        size, level = (self._size, self._level) if self._limit else (0, 0)
        for column in (self._keys, self._values):
            column.resize(size, refcheck=False)  # in place: a copy would double the memory
        return [Reserve(self._keys, self._values, self._limit, self._max_users, level)]


def _first_within(limit: int, parts: list[Hashes], level: int) -> int:
    """From this level on, the first that keeps no more keys than the limit."""

    def fits(level: int) -> bool:
        return sum(_count_up_to(frozen(keys), u64(CEILINGS[level])) for keys in parts) <= limit

    return level if sum(map(len, parts)) <= limit else _first(fits, level)


def _first(holds: Callable[[int], bool], level: int) -> int:
    """Of something that then holds of all later levels too. It is seldom far off."""
    last, step = len(CEILINGS) - 1, 1
    while level + step <= last and not holds(level + step - 1):
        level, step = level + step, 2 * step
    return bisect_left(range(last), True, level, min(level + step - 1, last), key=holds)


def _last_well_linked(pilots: Collection[Pilot], level: int) -> tuple[int, float]:
    """The last level with enough well-linked cells, if any is later than this one. Also the factor
    by which the cells may grow before it is worth asking again."""
    reached = links_reached(pilots, ENOUGH_PANELS * panel.PANEL_CELLS)
    if not (links := reached(CEILINGS[level])):
        return level, 2
    if links < WELL_LINKED:  # in random order, they grow as the square of the cells
        return level, min(1.1 * (WELL_LINKED / links) ** (0.5 if len(pilots) == 1 else 0.25), 4)
    return _first(lambda later: reached(CEILINGS[later]) < WELL_LINKED, level + 1) - 1, 1.3


@kernel
def _append(
    keys: Hashes,
    values: Values,
    size: int,
    user: NDArray[Any],
    item: NDArray[Any],
    value: NDArray[Any],
    ceiling: np.uint64,
) -> int:
    """Returns the new size. There must be room for all the rows."""
    own, to = np.empty(BLOCK, np.uint64), u64(size)
    for start in range(0, len(user), BLOCK):
        users, items = user[start : start + BLOCK], item[start : start + BLOCK]
        for row in range(len(users)):  # a loop of its own, so that it uses vector registers
            of_user, of_item = id_hash(np.int64(users[row])), id_hash(np.int64(items[row]))
            own[row] = of_user & ~u64(ITEM_MASK) | of_item >> u64(64 - ITEM_BITS)
        for row in range(len(users)):
            keys[to], values[to] = own[row], value[u64(start + row)]
            to += u64(own[row] <= ceiling)
    return int(i64(to))


@kernel
def _count_up_to(keys: Hashes, ceiling: np.uint64) -> int:
    count = 0
    for cell in range(len(keys)):
        count += keys[cell] <= ceiling
    return count


@kernel
def _copy_up_to(
    keys: Hashes, values: Values, ceiling: np.uint64, to_keys: Hashes, to_values: Values, size: int
) -> int:
    """Returns the new size. There must be room for all the cells."""
    to = u64(size)
    for cell in range(len(keys)):
        to_keys[to], to_values[to] = key, _ = keys[cell], values[cell]
        to += u64(key <= ceiling)
    return int(i64(to))
