"""The hashes that pick samples. Saved states depend on them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm_connectors.native import inline, kernel, mix, u64
from streamppm_connectors.values.arrays import Ints, Mask, frozen

ALL_HASHES = 2**64 - 1  # the ceiling of a sample that leaves nothing out
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
Hashes = NDArray[np.uint64]


@inline
def id_hash(key: Any) -> Any:
    return mix(u64(key) + GOLDEN)


@inline
def pair_hash(user: Any, item: Any) -> Any:
    return mix(u64(user) * GOLDEN + u64(item) * u64(0xD1B54A32D192ED03))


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


@kernel
def _id_hashes(keys: Ints) -> Hashes:
    hashes = np.empty(len(keys), np.uint64)
    for row in range(len(keys)):
        hashes[row] = id_hash(keys[row])
    return hashes


@kernel
def _in_sample(keys: Ints, ceiling: np.uint64) -> Mask:
    kept = np.empty(len(keys), np.bool_)
    for row in range(len(keys)):
        kept[row] = id_hash(keys[row]) <= ceiling
    return kept


@kernel
def pair_hashes(user: NDArray[Any], item: NDArray[Any]) -> Hashes:
    hashes = np.empty(len(user), np.uint64)
    for row in range(len(user)):
        hashes[row] = pair_hash(np.int64(user[row]), np.int64(item[row]))
    return hashes
