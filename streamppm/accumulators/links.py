"""How well the cells of a sample are linked, as a pilot of them shows.

A cell's key is the top bits of its user's hash, and then ITEM_BITS of its item's. Its links are the
cells of its user times those of its item.
"""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.hashes import Hashes
from streamppm_native.arrays import Ints, frozen
from streamppm_native.kernels import i64, inline, kernel, u64

ITEM_BITS = 28
ITEM_MASK = (1 << ITEM_BITS) - 1
# A user counts for no fewer cells than weak factors need to show at all, and is never a crawler.
FEWEST_OF_USER, MOST_OF_USER = 16, 256
PILOT_USERS, PILOT_ITEMS = 32, 8  # a cell is asked if it has one user and one item in so many
COUNTERS = 1 << 18


class Pilot(NamedTuple):
    """All the cells of the pilot's users, and all those of its items."""

    of_users: Hashes
    of_items: Hashes

    @classmethod
    def of(cls, keys: Hashes) -> Self:
        return cls(*_pilot_cells(frozen(keys)))


def links_reached(pilots: Collection[Pilot], cells: int) -> Callable[[int], int]:
    """For a ceiling, the links that over so many of the cells under it have, or 0."""
    (of_users := np.concatenate([pilot.of_users for pilot in pilots])).sort()
    asked, user_cells = _asked(of_users)
    counters = (asked // u64(PILOT_ITEMS) & u64(COUNTERS - 1)).view(np.int64)
    wanted = cells // (PILOT_USERS * PILOT_ITEMS) + 1

    def reached(ceiling: int) -> int:
        if (kept := np.searchsorted(asked, u64(ceiling), "right")) < wanted:
            return 0
        item_cells = np.zeros(COUNTERS, np.uint32)
        for pilot in pilots:
            _count_items(pilot.of_items, u64(ceiling), item_cells)
        links = user_cells[:kept] * item_cells.take(counters[:kept])
        return int(np.partition(links, -wanted)[-wanted])

    return reached


@kernel
def _pilot_cells(keys: Hashes) -> tuple[Hashes, Hashes]:
    users = items = u64(0)
    for cell in range(len(keys)):
        users, items = users + _has_pilot_user(keys[cell]), items + _has_pilot_item(keys[cell])
    of_users, of_items = np.empty(i64(users) + 1, np.uint64), np.empty(i64(items) + 1, np.uint64)
    users = items = u64(0)
    for cell in range(len(keys)):
        of_users[users] = of_items[items] = key = keys[cell]
        users, items = users + _has_pilot_user(key), items + _has_pilot_item(key)
    return of_users[:users], of_items[:items]


@kernel
def _asked(ascending: Hashes) -> tuple[Hashes, Ints]:
    """Those of the pilot's items, and the cells that each one's user counts for."""
    asked, cells = np.empty(len(ascending), np.uint64), np.empty(len(ascending), np.int64)
    size = first_asked = first = 0
    for cell in range(len(ascending)):
        asked[size] = key = ascending[cell]
        size += i64(_has_pilot_item(key))
        if cell + 1 == len(ascending) or ascending[cell + 1] ^ key > u64(ITEM_MASK):
            for own in range(first_asked, size):
                cells[own] = min(max(cell + 1 - first, FEWEST_OF_USER), MOST_OF_USER)
            first_asked, first = size, cell + 1
    return asked[:size], cells[:size]


@kernel
def _count_items(keys: Hashes, ceiling: np.uint64, counters: NDArray[np.uint32]) -> None:
    """Items that share a counter count as one."""
    for cell in range(len(keys)):
        counters[keys[cell] // u64(PILOT_ITEMS) % u64(COUNTERS)] += keys[cell] <= ceiling


@inline
def _has_pilot_user(key: Any) -> Any:
    return u64((key >> u64(ITEM_BITS)) % u64(PILOT_USERS) == 0)


@inline
def _has_pilot_item(key: Any) -> Any:
    return u64(key % u64(PILOT_ITEMS) == 0)
