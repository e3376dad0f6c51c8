"""A sample of the (user, item) pairs, which tells how many rows repeat one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.hashes import ALL_HASHES, Hashes, pair_hash
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.statistic import Saved, Statistic
from streamppm_connectors.cells import Cells
from streamppm_native.arrays import Ints, frozen
from streamppm_native.kernels import kernel, u64

PAIR_SAMPLE_SIZE = 65_536
BLOCK = 256  # rows: in a large log, most such blocks hold no sampled pair


@dataclass(frozen=True, eq=False)
class PairSample(Statistic):
    """How often each pair occurs, for the pairs whose hash is at most `ceiling`."""

    hashes: Hashes
    counts: Ints
    limit: int
    ceiling: int = ALL_HASHES

    @classmethod
    def empty(cls, scope: Scope) -> PairSample:
        limit = 0 if scope.combines else PAIR_SAMPLE_SIZE  # combined cells never repeat
        limit += limit // 4 if scope.window else 0  # to spare, for when a day's pairs leave
        return cls(np.empty(0, np.uint64), np.empty(0, np.int64), limit)

    def accumulator(self) -> _Sampler:
        return _Sampler(PairSample(self.hashes[:0], self.counts[:0], self.limit))

    def merge(self, *others: PairSample) -> PairSample:
        ceiling = min(part.ceiling for part in (self, *others))
        hashes, counts = self.hashes, self.counts
        for other in others:
            hashes, counts = _joined(*map(frozen, (hashes, counts, other.hashes, other.counts)))
        if len(hashes) > self.limit:
            ceiling = min(ceiling, int(hashes[self.limit]) - 1)
        kept = np.searchsorted(hashes, np.uint64(ceiling), "right")
        return PairSample(hashes[:kept].copy(), counts[:kept].copy(), self.limit, ceiling)

    def moved(
        self, arriving: Sequence[PairSample], leaving: Sequence[PairSample]
    ) -> PairSample | None:
        taken_back = (replace(part, counts=-part.counts) for part in leaving)
        total = self.merge(*arriving, *taken_back)
        return (
            total if total.ceiling == ALL_HASHES or len(total.hashes) > PAIR_SAMPLE_SIZE else None
        )

    def trimmed(self) -> PairSample:
        """Without the pairs that a window keeps to spare."""
        is_larger = len(self.hashes) > PAIR_SAMPLE_SIZE
        return replace(self, limit=PAIR_SAMPLE_SIZE).merge() if is_larger else self

    def saved(self) -> Saved:
        return Saved({"ceiling": f"{self.ceiling:x}"}, {"hash": self.hashes, "n": self.counts})

    def restored(self, saved: Saved) -> PairSample:
        facts, columns = saved
        return PairSample(columns["hash"], columns["n"], self.limit, int(facts["ceiling"], 16))

    @property
    def is_exact(self) -> bool:
        return self.ceiling == ALL_HASHES

    def repeat_share(self, rows: int) -> float:
        """The share of the log's rows that repeat an earlier pair."""
        if not len(self.hashes):
            return 0.0
        sampled_rows = int(self.counts.sum())
        in_sample = (sampled_rows - len(self.hashes)) / sampled_rows
        if self.is_exact:
            return in_sample
        # A few pairs that repeat very often fall outside the sample, or swamp it. The number of
        # distinct pairs is noisier, but sees them: it overrules the sample past five errors.
        distinct_share = len(self.hashes) * 2**64 / (self.ceiling + 1) / rows
        if abs(1 - in_sample - distinct_share) > 5 * distinct_share / math.sqrt(len(self.hashes)):
            return max(1 - distinct_share, 0.0)
        return in_sample


class _Sampler:
    def __init__(self, sample: PairSample) -> None:
        self._sample = sample
        self._waiting: list[Hashes] = []
        self._waiting_rows = 0

    def update(self, cells: Cells) -> None:
        if self._sample.limit:
            ceiling = np.uint64(self._sample.ceiling)
            self._waiting.append(_hashes_up_to(frozen(cells.user), frozen(cells.item), ceiling))
            self._waiting_rows += len(self._waiting[-1])
        if self._waiting_rows > self._sample.limit:
            self.freeze(1)

    def freeze(self, shards: int) -> list[PairSample]:
        if self._waiting_rows:
            hashes = np.sort(np.concatenate(self._waiting))
            new = replace(self._sample, hashes=hashes, counts=np.ones(len(hashes), np.int64))
            self._sample = self._sample.merge(new)
        self._waiting, self._waiting_rows = [], 0
        return [self._sample]


@kernel
def _joined(ours: Hashes, our_counts: Ints, theirs: Hashes, counts: Ints) -> tuple[Hashes, Ints]:
    """Merges two ascending runs, and adds up the counts of each hash. A count of 0 is dropped."""
    most = len(ours) + len(theirs)
    hashes, totals = np.empty(most, np.uint64), np.zeros(most, np.int64)
    left = right = size = u64(0)
    for _ in range(most):
        if right == len(theirs) or (left < len(ours) and ours[left] <= theirs[right]):
            value, count, left = ours[left], our_counts[left], left + u64(1)
        else:
            value, count, right = theirs[right], counts[right], right + u64(1)
        if not size or hashes[size - u64(1)] != value:
            hashes[size], size = value, size + u64(1)
        totals[size - u64(1)] += count
        size -= u64(totals[size - u64(1)] == 0)
    return hashes[:size], totals[:size]


@kernel
def _hashes_up_to(user: NDArray[Any], item: NDArray[Any], ceiling: np.uint64) -> Hashes:
    kept, count, hashes = np.empty(len(user), np.uint64), 0, np.empty(BLOCK, np.uint64)
    for start in range(0, len(user), BLOCK):
        users, items, wanted = user[start : start + BLOCK], item[start : start + BLOCK], False
        for row in range(len(users)):  # without a branch, so that it uses vector registers
            hashes[row] = pair_hash(np.int64(users[row]), np.int64(items[row]))
            wanted |= hashes[row] <= ceiling
        for row in range(len(users) if wanted else 0):
            kept[u64(count)] = hashes[row]
            count += hashes[row] <= ceiling
    return kept[:count].copy()
