"""A shortcut for the commonest large logs: small whole ids, with stars, clicks or small counts.

An id's count, sum and sum of squares then fit exactly in one 64-bit word, found by the id itself.
One addition does the work of Welford's update, in a table a quarter the size, which stays in cache.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.id_table import LOOKAHEAD
from streamppm.accumulators.moments import ID_RECORD, IdMoments, Moments
from streamppm.accumulators.pairs import PairSampler, pair_hash
from streamppm_connectors.native import i64, kernel, prefetch, u64
from streamppm_connectors.values.arrays import Bytes, Ints, frozen

MOST_IDS = 1 << 22  # 32 MB of words: the bound on what the size of an id can cost
HALVES = 64  # values run from 0 to 31.5
# From the top, a word holds the count, the sum of halves and the sum of their squares. When the
# count reaches 2¹⁵ the word turns negative, before either sum can overflow, and is emptied.
COUNT_SHIFT, SUM_SHIFT = 48, 27
INCREMENTS = np.array([(1 << COUNT_SHIFT) + (z << SUM_SHIFT) + z * z for z in range(HALVES)])


class StarTable:
    def __init__(self) -> None:
        self._words = [np.zeros(0, np.int64), np.zeros(0, np.int64)]  # users, items
        self._full: list[Ints] = []  # rows of side, id and word
        self._extremes = Moments()  # and the counts of zeros and fractions

    def update(
        self, user: NDArray[Any], item: NDArray[Any], value: NDArray[Any], pairs: PairSampler | None
    ) -> bool:
        """Takes all of these rows, or none if one of them does not fit."""
        if not (self._make_room(0, user) and self._make_room(1, item)):
            return False
        halves, fits, least, most, zeros, odd = _in_halves(frozen(value))
        if not fits:
            return False
        self._extremes += Moments(minimum=least / 2, maximum=most / 2, zeros=zeros, fractional=odd)
        ceiling = np.uint64(pairs.ceiling if pairs else 0)
        users, items = self._words
        full, hashes = _add_rows(users, items, frozen(user), frozen(item), halves, ceiling)
        if len(full):
            self._full.append(full)
        if pairs:
            pairs.add(hashes)
        return True

    def _make_room(self, side: int, ids: NDArray[Any]) -> bool:
        unsigned = ids.view(f"u{ids.itemsize}")  # so that a negative id is a large one
        if unsigned[0] >= MOST_IDS or (largest := int(unsigned.max())) >= MOST_IDS:
            return False
        if largest >= len(words := self._words[side]):
            self._words[side] = np.zeros(1 << largest.bit_length(), np.int64)
            self._words[side][: len(words)] = words
        return True

    @property
    def is_due(self) -> bool:
        """Whether it should be drained, lest the emptied words pile up with the rows."""
        return len(self._full) > 10_000

    def drain(self) -> tuple[IdMoments, IdMoments, Moments]:
        """Users and items, some more than once, and the extremes and counts of the values."""
        full = np.concatenate([*self._full, np.empty((0, 3), np.int64)])
        users, items = (
            _unpacked(words, full[full[:, 0] == side]) for side, words in enumerate(self._words)
        )
        return users, items, self._extremes


def _unpacked(table: Ints, full: Ints) -> IdMoments:
    ids = np.flatnonzero(table)
    words = np.concatenate([table[ids], full[:, 2]])
    n = (words >> COUNT_SHIFT) & 0xFFFF
    total = (words >> SUM_SHIFT) & ((1 << COUNT_SHIFT - SUM_SHIFT) - 1)
    squares = words & ((1 << SUM_SHIFT) - 1)
    records = np.empty(len(words), ID_RECORD)
    records["key"], records["n"] = np.concatenate([ids, full[:, 1]]), n
    records["mean"], records["m2"] = total / (2 * n), (n * squares - total * total) / (4 * n)
    return IdMoments(records)


@kernel
def _in_halves(value: NDArray[Any]) -> tuple[Bytes, bool, int, int, int, int]:
    """Written without branches, and in narrow types, so that both loops use vector registers."""
    halves, misfit = np.empty(len(value), np.uint8), False
    for row in range(len(value)):
        twice = value[row] + value[row]
        halves[row] = whole = np.int32(twice) & np.int32(HALVES - 1)
        misfit |= np.float32(np.int32(whole)) != twice
    least, most, zeros, odd = np.uint8(HALVES), np.uint8(0), 0, 0
    for row in range(len(halves)):
        least, most = min(least, halves[row]), max(most, halves[row])
        zeros += halves[row] == 0
        odd += halves[row] & 1
    return halves, not misfit, i64(least), i64(most), zeros, odd


@kernel
def _add_rows(
    users: Ints,
    items: Ints,
    user: NDArray[Any],
    item: NDArray[Any],
    halves: Bytes,
    ceiling: np.uint64,
) -> tuple[Ints, NDArray[np.uint64]]:
    """Returns the words that filled up, and the pairs' hashes that are at most `ceiling`."""
    full, hashes = np.empty((2 * len(halves), 3), np.int64), np.empty(len(halves), np.uint64)
    emptied = sampled = 0
    for row in range(len(halves)):
        if row + LOOKAHEAD < len(halves):
            prefetch(users, u64(user[u64(row + LOOKAHEAD)]))
        u, i, increment = u64(user[row]), u64(item[row]), INCREMENTS[halves[row]]
        users[u] = user_word = users[u] + increment
        items[i] = item_word = items[i] + increment
        hashed = pair_hash(u, i)
        if hashed <= ceiling:
            hashes[u64(sampled)] = hashed
            sampled += 1
        if (user_word | item_word) < 0:
            if user_word < 0:
                full[emptied, 0], full[emptied, 1], full[emptied, 2] = 0, i64(u), user_word
                users[u], emptied = 0, emptied + 1
            if item_word < 0:
                full[emptied, 0], full[emptied, 1], full[emptied, 2] = 1, i64(i), item_word
                items[i], emptied = 0, emptied + 1
    return full[:emptied].copy(), hashes[:sampled]
