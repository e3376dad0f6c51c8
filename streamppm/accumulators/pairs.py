"""The hash of a (user, item) pair, and the sample of pairs while rows arrive."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.moments import PAIR_SAMPLE_SIZE, PairSample
from streamppm_connectors.native import inline, kernel, mix, u64
from streamppm_connectors.values.arrays import Ints, frozen


@inline
def pair_hash(user: Any, item: Any) -> Any:
    """Saved states depend on it: it picks the sampled pairs, and files each combined cell."""
    return mix(u64(user) * u64(0x9E3779B97F4A7C15) + u64(item) * u64(0xD1B54A32D192ED03))


class PairSampler:
    def __init__(self) -> None:
        self._sample = PairSample.empty()
        self._waiting: list[NDArray[np.uint64]] = []
        self._waiting_rows = 0

    @property
    def ceiling(self) -> int:
        return self._sample.ceiling

    def update(self, user: Ints, item: Ints) -> None:
        self.add(_hashes_up_to(frozen(user), frozen(item), np.uint64(self.ceiling)))

    def add(self, hashes: NDArray[np.uint64]) -> None:
        self._waiting.append(hashes.copy())
        self._waiting_rows += len(hashes)
        if self._waiting_rows > PAIR_SAMPLE_SIZE:
            self.freeze()

    def freeze(self) -> PairSample:
        if self._waiting_rows:
            hashes = np.sort(np.concatenate(self._waiting))
            self._sample += PairSample(hashes, np.ones(len(hashes), np.int64))
        self._waiting, self._waiting_rows = [], 0
        return self._sample


@kernel
def _hashes_up_to(user: Ints, item: Ints, ceiling: np.uint64) -> NDArray[np.uint64]:
    kept, count = np.empty(len(user), np.uint64), 0
    for row in range(len(user)):
        hashed = pair_hash(user[row], item[row])
        if hashed <= ceiling:
            kept[u64(count)] = hashed
            count += 1
    return kept[:count]
