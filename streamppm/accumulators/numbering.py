"""Numbers keys from 0, in the order in which they first come."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.hashes import id_hash
from streamppm_native.arrays import Ints, Mask, frozen
from streamppm_native.kernels import LOOKAHEAD, inline, kernel, prefetch, u64

RANKED_AT_ONCE = 1 << 15


class Numbering:
    def __init__(self) -> None:
        self._slots, self._size = np.zeros((1024, 2), np.int64), 0  # a key, and its number + 1

    def add(self, keys: NDArray[Any]) -> Ints:
        """Returns the rows at which a key comes for the first time."""
        if 2 * (self._size + len(keys)) > len(self._slots):
            used = self._slots[self._slots[:, 1] > 0]
            self._slots = np.zeros((2 << (self._size + len(keys)).bit_length(), 2), np.int64)
            _add(self._slots, 0, frozen(used[np.argsort(used[:, 1]), 0]))
        rows = _add(self._slots, self._size, frozen(np.ascontiguousarray(keys, np.int64)))
        self._size += len(rows)
        return rows

    def numbers(self, keys: Ints) -> NDArray[np.int32]:
        """−1 for a key that was not added. Threads may ask at once."""
        return _numbers(self._slots, frozen(np.ascontiguousarray(keys, np.int64)))

    def holds(self, keys: Ints) -> Mask:
        return self.numbers(keys) >= 0


def ranks_of(keys: Ints) -> tuple[NDArray[np.uint32], int]:
    """Each key's rank among the distinct keys, and their number."""
    numbering = Numbering()  # a few at a time, or it would make room for them all to be new
    starts = range(0, len(keys), RANKED_AT_ONCE)
    firsts = np.concatenate([at + numbering.add(keys[at : at + RANKED_AT_ONCE]) for at in starts])
    ranks = np.empty(len(firsts), np.uint32)
    ranks[np.argsort(keys[firsts])] = np.arange(len(firsts))
    return ranks.take(numbering.numbers(keys)), len(firsts)


@inline
def _slot(slots: Ints, key: Any) -> Any:
    slot = id_hash(key) & u64(len(slots) - 1)
    while slots[slot, 0] != key and slots[slot, 1]:
        slot = (slot + u64(1)) & u64(len(slots) - 1)
    return slot


@kernel
def _add(slots: Ints, size: int, keys: Ints) -> Ints:
    firsts, added = np.empty(len(keys), np.int64), 0
    for row in range(len(keys)):
        slot = _slot(slots, keys[row])
        if not slots[slot, 1]:
            firsts[added], added = row, added + 1
            slots[slot, 0], slots[slot, 1] = keys[row], size + added
    return firsts[:added]


@kernel
def _numbers(slots: Ints, keys: Ints) -> NDArray[np.int32]:
    numbers = np.empty(len(keys), np.int32)
    for row in range(len(keys)):
        ahead = id_hash(keys[min(row + LOOKAHEAD, len(keys) - 1)]) & u64(len(slots) - 1)
        prefetch(slots, ahead * u64(2))
        numbers[row] = slots[_slot(slots, keys[row]), 1] - 1
    return numbers
