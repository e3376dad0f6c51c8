"""A shortcut for the commonest large logs: small whole ids, with ratings, clicks or small counts.

An id's count, sum and sum of squares then fit exactly in one 64-bit word, found by the id itself.
One addition does the work of Welford's update, in a table a quarter the size, which stays in cache.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.id_table import COUNT, ID_RECORD, M2, MEAN, WORDS, Records
from streamppm_native.arrays import Bytes, Floats, Ints, frozen
from streamppm_native.kernels import i64, kernel, prefetch, u64

MOST_IDS = 1 << 22  # 32 MB of words: the bound on what the size of an id can cost
LOOKAHEAD = 64  # rows: a shared cache may not keep the table
HALVES = 64  # values run from 0 to 31.5
# From the top, a word holds the count, the sum of halves and the sum of their squares. When the
# count reaches 2¹⁵ the word turns negative, before either sum can overflow, and is emptied.
COUNT_SHIFT, SUM_SHIFT = 48, 27
INCREMENTS = np.array([(1 << COUNT_SHIFT) + (z << SUM_SHIFT) + z * z for z in range(HALVES)])


class PackedSums:
    def __init__(self) -> None:
        self._words = np.zeros(0, np.int64)
        self._full: list[Ints] = []  # rows of id and word
        self._offered = 0  # cells

    def update(self, ids: NDArray[Any], value: NDArray[Any]) -> bool:
        """Takes all of these cells, or none if one of them does not fit."""
        self._offered += len(ids)
        # Few cells do not earn a large table: there may be one for each of many segments.
        most_ids = min(max(8 * self._offered, 1 << 12), MOST_IDS)
        unsigned = ids.view(f"u{ids.itemsize}")  # so that a negative id is a large one
        if unsigned[0] >= most_ids or not 0 <= value[0] < HALVES / 2:
            return False
        halves, fits, largest = _in_halves(frozen(unsigned), frozen(value))
        if not fits or largest >= most_ids:
            return False
        if largest >= len(self._words):
            self._words.resize(1 << largest.bit_length(), refcheck=False)
        if len(full := _add_halves(self._words, frozen(unsigned), halves)):
            self._full.append(full)
        return True

    @property
    def is_due(self) -> bool:
        """Whether the full words should be taken, lest they pile up with the rows."""
        return len(self._full) > 10_000

    def take_full(self) -> Records:
        """The words that filled up. Some ids come more than once."""
        ids, words = np.concatenate([np.empty((0, 2), np.int64), *self._full]).T.copy()
        self._full = []
        return _records(words, ids)

    def take_rest(self) -> Records:
        """In the order of their ids."""
        words, self._words = self._words, np.zeros(0, np.int64)
        return _records(words, words[:0])


def _records(words: Ints, ids: Ints) -> Records:
    """Without `ids`, a word's id is its place."""
    records = np.empty(np.count_nonzero(words), ID_RECORD)  # NumPy asks for huge pages
    _unpack(words, ids, records.view(np.float64))
    return records


@kernel
def _unpack(words: Ints, ids: Ints, records: Floats) -> None:
    keys, to = records.view(np.int64), u64(0)
    for place in range(len(words)):
        word = words[place]
        if word != 0:
            n = (word >> COUNT_SHIFT) & 0xFFFF
            total = (word >> SUM_SHIFT) & ((1 << COUNT_SHIFT - SUM_SHIFT) - 1)
            squares = word & ((1 << SUM_SHIFT) - 1)
            keys[to] = ids[place] if len(ids) else place
            records[to + COUNT] = n
            records[to + MEAN] = total / (2 * n)
            records[to + M2] = (n * squares - total * total) / (4 * n)
            to += WORDS


@kernel
def _in_halves(ids: NDArray[Any], value: NDArray[Any]) -> tuple[Bytes, bool, int]:
    """Written without branches, and in narrow types, so that the loop uses vector registers."""
    halves, misfit, largest = np.empty(len(value), np.uint8), False, ids[0]
    for row in range(len(value)):
        twice = value[row] + value[row]
        halves[row] = whole = np.int32(twice) & np.int32(HALVES - 1)
        misfit |= np.float32(np.int32(whole)) != twice
        largest = max(largest, ids[row])
    return halves, not misfit, largest


@kernel
def _add_halves(words: Ints, ids: NDArray[Any], halves: Bytes) -> Ints:
    """Returns the ids and the words that filled up."""
    full, emptied = np.empty((len(halves), 2), np.int64), 0
    for row in range(len(halves)):
        prefetch(words, ids[u64(min(row + LOOKAHEAD, len(ids) - 1))])
        key = ids[row]
        words[key] = word = words[key] + INCREMENTS[halves[row]]
        if word < 0:
            full[emptied, 0], full[emptied, 1] = i64(key), word
            words[key], emptied = 0, emptied + 1
    return full[:emptied].copy()
