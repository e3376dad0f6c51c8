"""The timeline: when each of a sample of (user, item) pairs first and last occurred."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.hashes import ALL_HASHES, Hashes, pair_hash, pair_hashes
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.statistic import Saved, Statistic
from streamppm_connectors.cells import Cells
from streamppm_connectors.reading import UNREADABLE
from streamppm_native.arrays import Ints, Mask, frozen
from streamppm_native.kernels import LOOKAHEAD, kernel, prefetch, u64

TIMELINE_PAIRS = 300_000
COLUMNS = ("user", "item", "first", "last")
USER, ITEM, FIRST, LAST = range(4)
NEVER = 2**63 - 1  # with UNREADABLE as its last time, the first of a pair that has none
# Why rows may be missing: their times were not kept, or their table had no clear time column.
UNKEPT, TIMELESS = "unkept", "timeless"


@dataclass(frozen=True, eq=False)
class Timeline(Statistic):
    """The clicked pairs whose hash is at most `ceiling`. Their order means nothing."""

    of_rows = True
    pairs: Ints = field(default_factory=lambda: np.empty((0, len(COLUMNS)), np.int64))
    ceiling: int = ALL_HASHES
    gaps: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.pairs)

    @property
    def share(self) -> float:
        """Of the log's pairs."""
        return (self.ceiling + 1) / 2**64

    @property
    def wanted(self) -> int:
        """The pairs that it would keep, but for a shared budget."""
        return len(self) if self.ceiling == ALL_HASHES else TIMELINE_PAIRS

    @property
    def is_dated(self) -> Mask:
        return np.not_equal(self.pairs[:, LAST], UNREADABLE)

    @property
    def is_mostly_undated(self) -> bool:
        return 2 * int(self.is_dated.sum()) < len(self)

    @classmethod
    def empty(cls, scope: Scope) -> Self:
        return cls()

    def accumulator(self) -> "Tracker":
        return Tracker(TIMELINE_PAIRS)

    def merge(self, *others: "Timeline") -> "Timeline":
        parts = (self, *others)
        ceiling, filled = min(part.ceiling for part in parts), list(filter(len, parts))
        gaps = self.gaps.union(*(other.gaps for other in others))
        if [part.ceiling for part in filled] == [ceiling]:
            return replace(filled[0], gaps=gaps)
        tracker = Tracker(TIMELINE_PAIRS, ceiling, gaps)
        for part in filled:
            tracker.add(part.pairs)
        return tracker.freeze(1)[0]

    def within(self, limit: int) -> "Timeline":
        if len(self) <= limit:
            return self
        ceiling = _ceiling_of(self.pairs, limit)
        pairs = self.pairs[_hashes(frozen(self.pairs)) <= np.uint64(ceiling)]
        return replace(self, pairs=pairs, ceiling=ceiling)

    def without(self, gone: Mask) -> "Timeline":
        return replace(self, pairs=self.pairs[~gone]) if gone.any() else self

    def saved(self) -> Saved:
        facts: dict[str, Any] = {"gaps": sorted(self.gaps)} if self.gaps else {}
        if not self.wanted:
            return Saved(facts, {})
        columns = dict(zip(COLUMNS, self.pairs.T, strict=True))
        return Saved(facts | {"ceiling": f"{self.ceiling:x}"}, columns)

    def restored(self, saved: Saved) -> "Timeline":
        gaps = frozenset(saved.facts.get("gaps", ()))
        if "ceiling" not in saved.facts:
            return Timeline(gaps=gaps)
        pairs = np.column_stack([saved.columns[name] for name in COLUMNS])
        return Timeline(pairs, int(saved.facts["ceiling"], 16), gaps)


NOT_KEPT = Timeline(gaps=frozenset([UNKEPT]))


def sampled_rows(cells: Cells, ceiling: Any) -> tuple[Ints, Ints]:
    """The places of the clicks under a ceiling, which may be one for each row, and their pairs."""
    assert cells.times is not None
    user, item = frozen(cells.user), frozen(cells.item)
    rows = np.flatnonzero(pair_hashes(user, item) <= ceiling)
    rows = rows if (are_clicks := cells.value[rows] > 0).all() else rows[are_clicks]
    return rows, _pairs_at(user, item, rows, frozen(cells.times(rows)))


class Tracker:
    """A table of pairs behind a hash index. It lowers its ceiling whenever it is full."""

    def __init__(
        self, limit: int, ceiling: int = ALL_HASHES, gaps: frozenset[str] = frozenset()
    ) -> None:
        self._limit, self._ceiling, self._gaps = limit, ceiling, gaps
        self._pairs, self._size = Timeline().pairs, 0
        self._index = np.zeros(1, np.int32)

    def update(self, cells: Cells) -> None:
        if cells.times is None:
            self._gaps |= {TIMELESS}
        else:
            self.add(sampled_rows(cells, np.uint64(self._ceiling))[1])

    def add(self, pairs: Ints) -> None:
        if self._size + len(pairs) > len(self._pairs):
            held = self._pairs[: self._size]
            if self._size > self._limit:
                self._ceiling = _ceiling_of(held, self._limit)
            room = 2 * min(self._size, self._limit) + len(pairs)
            if room > len(self._pairs):
                self._pairs = np.empty((room, len(COLUMNS)), np.int64)
            slots = 1 << (3 * len(self._pairs) // 2).bit_length()
            self._index, self._size = np.zeros(slots, np.int32), 0
            self._fold(held)  # in place, a pair only moves down
        self._fold(pairs)

    def _fold(self, new: Ints) -> None:
        self._size = _fold(self._index, self._pairs, self._size, frozen(new), u64(self._ceiling))

    def freeze(self, shards: int) -> list[Timeline]:
        pairs = self._pairs[: self._size]
        pairs = pairs if self._size > self._limit else pairs.copy()
        return [Timeline(pairs, self._ceiling, self._gaps).within(self._limit)]


def _ceiling_of(pairs: Ints, limit: int) -> int:
    (hashes := _hashes(frozen(pairs))).partition(limit)
    return int(hashes[limit]) - 1


@kernel
def _hashes(pairs: Ints) -> Hashes:
    hashes = np.empty(len(pairs), np.uint64)
    for row in range(len(pairs)):
        hashes[row] = pair_hash(pairs[row, USER], pairs[row, ITEM])
    return hashes


@kernel
def _pairs_at(user: NDArray[Any], item: NDArray[Any], rows: Ints, times: Ints) -> Ints:
    pairs = np.empty((len(rows), 4), np.int64)
    for at in range(len(rows)):
        pairs[at, USER], pairs[at, ITEM] = user[u64(rows[at])], item[u64(rows[at])]
        is_none = times[at] == UNREADABLE or times[at] == 0  # many programs write 0 for none
        pairs[at, FIRST] = NEVER if is_none else times[at]
        pairs[at, LAST] = UNREADABLE if is_none else times[at]
    return pairs


@kernel
def _fold(index: NDArray[np.int32], pairs: Ints, size: int, new: Ints, ceiling: np.uint64) -> int:
    mask = u64(len(index) - 1)
    for row in range(len(new)):
        ahead = u64(min(row + LOOKAHEAD, len(new) - 1))
        prefetch(index, pair_hash(new[ahead, USER], new[ahead, ITEM]) & mask)
        user, item, first, last = new[row, USER], new[row, ITEM], new[row, FIRST], new[row, LAST]
        if pair_hash(user, item) > ceiling:
            continue
        slot = pair_hash(user, item) & mask
        at = u64(index[slot] - 1)
        while index[slot] and (pairs[at, USER] != user or pairs[at, ITEM] != item):
            slot = (slot + u64(1)) & mask
            at = u64(index[slot] - 1)
        if index[slot]:
            first, last = min(first, pairs[at, FIRST]), max(last, pairs[at, LAST])
        else:
            at, size = u64(size), size + 1
            index[slot], pairs[at, USER], pairs[at, ITEM] = size, user, item
        pairs[at, FIRST], pairs[at, LAST] = first, last
    return size
