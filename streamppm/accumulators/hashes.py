"""The hashes that pick samples. Saved states depend on them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm_native.arrays import Ints, Mask, frozen
from streamppm_native.kernels import inline, kernel, mix, u64

ALL_HASHES = 2**64 - 1  # the ceiling of a sample that leaves nothing out
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
ITEM_FACTOR = np.uint64(0xD1B54A32D192ED03)
SIEVE_SIZE = 1 << 20  # at least
TRIED_AT_ONCE = 1 << 17
BLOCK = 512  # keys that a kernel hashes together
Hashes = NDArray[np.uint64]


class KnownHashes:
    """A sieve rules out most other hashes, more quickly than a search would."""

    def __init__(self, ascending: Hashes) -> None:
        size = max(SIEVE_SIZE, 16 << len(ascending).bit_length())
        self._known, self._sieve = ascending, np.zeros(size, bool)
        self._sieve[ascending % size] = True

    def rows_in(self, hashes: Hashes) -> Ints:
        """Those that hold one."""
        rows = _passing(frozen(hashes), self._sieve)
        places = np.searchsorted(self._known, hashes[rows]).clip(max=len(self._known) - 1)
        return np.compress(self._known[places] == hashes[rows], rows)


@inline
def id_hash(key: Any) -> Any:
    return mix(u64(key) + GOLDEN)


@inline
def pair_hash(user: Any, item: Any) -> Any:
    return mix(u64(user) * GOLDEN + u64(item) * ITEM_FACTOR)


def in_sample(keys: Ints, ceiling: int) -> Mask:
    """Every sample of users is those whose hash is at most a ceiling, so samples are nested."""
    return _in_sample(frozen(np.ascontiguousarray(keys, np.int64)), np.uint64(ceiling))


def sample_ceiling(keys: Ints, limit: int | None) -> int:
    """The highest ceiling that keeps at most `limit` of these keys."""
    if limit is None or len(keys) <= limit:
        return ALL_HASHES
    (hashes := id_hashes(keys)).partition(limit)
    return int(hashes[limit]) - 1


def id_hashes(keys: Ints) -> Hashes:
    return _id_hashes(frozen(np.ascontiguousarray(keys, np.int64)))


def id_digests(keys: Ints) -> Hashes:
    """Unlike an id's hash, a digest cannot be turned back into its key, only checked against it."""
    hashes = id_hashes(keys)
    return hashes ^ id_hashes((hashes + GOLDEN).view(np.int64))


def are_pairs_of(hashes: Hashes, users: Ints, items: Ints) -> Mask:
    """A pair's hash and its user give its item, so each hash is tried once for each user."""
    to_item = np.uint64(pow(int(ITEM_FACTOR), -1, 2**64))
    sums, shifts = _unmixed(hashes) * to_item, users.astype(np.uint64) * GOLDEN * to_item
    known, found = KnownHashes(np.sort(items.astype(np.uint64))), np.zeros(len(hashes), bool)
    for some in np.array_split(shifts, len(shifts) * len(sums) // TRIED_AT_ONCE + 1):
        found[known.rows_in((sums - some[:, None]).ravel()) % max(len(sums), 1)] = True
    return found


def _unmixed(words: Hashes) -> Hashes:
    for shift, factor in ((31, 0x94D049BB133111EB), (27, 0xBF58476D1CE4E5B9), (30, 1)):
        words = words ^ words >> np.uint64(shift) ^ words >> np.uint64(2 * shift)
        words = words * np.uint64(pow(factor, -1, 2**64))
    return words


@kernel
def _id_hashes(keys: Ints) -> Hashes:
    hashes = np.empty(len(keys), np.uint64)
    for row in range(len(keys)):
        hashes[row] = id_hash(keys[row])
    return hashes


@kernel
def _in_sample(keys: Ints, ceiling: np.uint64) -> Mask:
    wanted = np.empty(len(keys), np.bool_)
    for row in range(len(keys)):
        wanted[row] = id_hash(keys[row]) <= ceiling
    return wanted


@kernel
def sampled_rows(user: NDArray[Any], ceiling: np.uint64) -> NDArray[np.uint32]:
    """Those whose user's hash is at most the ceiling."""
    words, rows = np.zeros(len(user) // 8 + 1, np.uint64), np.empty(len(user) + 8, np.uint32)
    wanted, found = words.view(np.uint8), u64(0)
    for row in range(len(user)):  # a loop of its own, so that it uses vector registers
        wanted[row] = id_hash(np.int64(user[row])) <= ceiling
    for word in range(len(words)):
        if words[word]:  # in a large log, most runs of eight rows hold none that is wanted
            for row in range(8 * word, 8 * word + 8):
                rows[found] = row
                found += u64(wanted[u64(row)])
    return rows[:found]


@kernel
def _passing(hashes: Hashes, sieve: Mask) -> Ints:
    rows, size = np.empty(len(hashes), np.int64), u64(0)
    for row in range(len(hashes)):
        rows[size] = row
        size += u64(sieve[hashes[row] & u64(len(sieve) - 1)])
    return rows[:size]


@kernel
def pair_hashes(user: NDArray[Any], item: NDArray[Any]) -> Hashes:
    hashes = np.empty(len(user), np.uint64)
    for row in range(len(user)):
        hashes[row] = pair_hash(np.int64(user[row]), np.int64(item[row]))
    return hashes
