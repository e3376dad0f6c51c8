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
from streamppm_connectors.arrays import Ints, frozen
from streamppm_connectors.native import i64, kernel, prefetch, u64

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
        self._histogram = np.zeros(HALVES, np.int64)
        self._hashes = np.empty(0, np.uint64)

    def update(
        self, user: NDArray[Any], item: NDArray[Any], value: NDArray[Any], pairs: PairSampler | None
    ) -> int:
        """Takes rows up to the first that does not fit, and returns how many."""
        if len(self._hashes) < len(value):
            self._hashes = np.empty(len(value), np.uint64)
        done, full = 0, np.empty((256, 3), np.int64)
        while done < len(value) and self._make_room(user[done:], item[done:], float(value[done])):
            taken, emptied, sampled = _add_rows(
                self._words[0],
                self._words[1],
                self._histogram,
                frozen(user[done:]),
                frozen(item[done:]),
                frozen(value[done:]),
                np.uint64(pairs.ceiling if pairs else 0),
                self._hashes,
                full,
            )
            done += taken
            if emptied:
                self._full.append(full[:emptied].copy())
            if pairs:
                pairs.add(self._hashes[:sampled])
        return done

    def _make_room(self, user: NDArray[Any], item: NDArray[Any], value: float) -> bool:
        """Whether the first of these rows fits, once the tables have grown for it."""
        if not (0 <= 2 * value < HALVES and (2 * value).is_integer()):
            return False
        for side, ids in enumerate((user, item)):
            words = self._words[side]
            if not 0 <= ids[0] < len(words):
                if ids.min() < 0 or ids.max() >= MOST_IDS:
                    return False
                self._words[side] = np.zeros(1 << int(ids.max()).bit_length(), np.int64)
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
        seen = np.flatnonzero(self._histogram) / 2
        extremes = Moments(
            minimum=float(seen.min(initial=np.inf)),
            maximum=float(seen.max(initial=-np.inf)),
            zeros=int(self._histogram[0]),
            fractional=int(self._histogram[1::2].sum()),
        )
        return users, items, extremes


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
def _add_rows(
    users: Ints,
    items: Ints,
    histogram: Ints,
    user: NDArray[Any],
    item: NDArray[Any],
    value: NDArray[Any],
    ceiling: np.uint64,
    hashes: NDArray[np.uint64],
    full: Ints,
) -> tuple[int, int, int]:
    emptied = sampled = 0
    for row in range(len(value)):
        if row + LOOKAHEAD < len(value):
            prefetch(users, u64(user[u64(row + LOOKAHEAD)]))  # harmless, wherever it points
        u, i, twice = u64(user[row]), u64(item[row]), value[row] + value[row]
        halves = u64(i64(twice)) % u64(HALVES)
        if i64(halves) != twice or u >= u64(len(users)) or i >= u64(len(items)):
            return row, emptied, sampled
        histogram[halves] += 1
        user_word, item_word = users[u] + INCREMENTS[halves], items[i] + INCREMENTS[halves]
        users[u], items[i] = user_word, item_word
        hashed = pair_hash(u, i)
        if hashed <= ceiling:
            hashes[sampled] = hashed
            sampled += 1
        if (user_word | item_word) < 0:
            if user_word < 0:
                full[emptied, 0], full[emptied, 1], full[emptied, 2] = 0, i64(u), user_word
                users[u], emptied = 0, emptied + 1
            if item_word < 0:
                full[emptied, 0], full[emptied, 1], full[emptied, 2] = 1, i64(i), item_word
                items[i], emptied = 0, emptied + 1
            if emptied + 2 > len(full):
                return row + 1, emptied, sampled
    return len(value), emptied, sampled
