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

TIMELINE_PAIRS = 300_000  # twice as many must fit in PLACE
COLUMNS = ("user", "item", "first", "last")
USER, ITEM, FIRST, LAST = range(4)
# A slot of the index holds a pair's place from 1, and bits of its hash that rule most others out.
PLACE, TAG = np.uint64(2**20 - 1), np.uint64(2**32 - 2**20)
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
        (tracker := Tracker(limit, self.ceiling, self.gaps)).add(self.pairs)
        return tracker.freeze(1)[0]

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
        self._index = np.empty(0, np.uint32)

    def update(self, cells: Cells) -> None:
        if cells.times is None:
            self._gaps |= {TIMELESS}
        else:
            self.add(sampled_rows(cells, np.uint64(self._ceiling))[1])

    def add(self, new: Ints) -> None:
        hashes = _hashes(new := frozen(new))
        while len(new):
            if self._size == len(self._pairs):
                self._make_room(len(new))
            table = (self._index, self._pairs, self._size)
            taken, self._size = _fold(*table, new, hashes, u64(self._ceiling))
            new, hashes = new[taken:], hashes[taken:]

    def _make_room(self, more: int) -> None:
        if len(self._pairs) > self._limit:
            self._lower()
        else:
            held, room = self._pairs, 2 * (self._size + more)
            self._pairs = np.empty(
                (2 * self._limit + 1 if room > self._limit else room, 4), np.int64
            )
            self._pairs[: self._size] = held
            self._index = np.empty(1 << (3 * len(self._pairs) // 2).bit_length(), np.uint32)
        _index_pairs(self._index, _hashes(frozen(self._pairs[: self._size])))

    def _lower(self) -> None:
        if self._size > self._limit:
            (hashes := _hashes(frozen(self._pairs[: self._size]))).partition(self._limit)
            self._ceiling = int(hashes[self._limit]) - 1
            self._size = _keep(self._pairs[: self._size], u64(self._ceiling))

    def freeze(self, shards: int) -> list[Timeline]:
        self._lower()
        self._pairs.resize((self._size, 4), refcheck=False)  # in place, with no copy
        return [Timeline(self._pairs, self._ceiling, self._gaps)]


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
def _keep(pairs: Ints, ceiling: np.uint64) -> int:
    size = 0
    for row in range(len(pairs)):
        is_kept = pair_hash(pairs[row, USER], pairs[row, ITEM]) <= ceiling
        for column in range(4):
            pairs[u64(size), column] = pairs[row, column]
        size += is_kept
    return size


@kernel
def _index_pairs(index: NDArray[np.uint32], hashes: Hashes) -> None:
    index[:], mask = 0, u64(len(index) - 1)
    for row in range(len(hashes)):
        prefetch(index, hashes[u64(min(row + LOOKAHEAD, len(hashes) - 1))] & mask)
        slot = hashes[row] & mask
        while index[slot]:
            slot = (slot + u64(1)) & mask
        index[slot] = (hashes[row] & TAG) + u64(row + 1)


@kernel
def _fold(
    index: NDArray[np.uint32], pairs: Ints, size: int, new: Ints, hashes: Hashes, ceiling: np.uint64
) -> tuple[int, int]:
    """Stops when the table is full. Returns the rows that it passed, and the new size."""
    mask, words, end = u64(len(index) - 1), pairs.ravel(), len(new) - 1
    for row in range(len(new)):
        if size == len(pairs):
            return row, size
        prefetch(index, hashes[u64(min(row + 2 * LOOKAHEAD, end))] & mask)
        soon = hashes[u64(min(row + LOOKAHEAD, end))]
        prefetch(words, u64(4) * (index[soon & mask] & PLACE) - u64(2))
        if hashes[row] > ceiling:
            continue
        user, item, first, last = new[row, USER], new[row, ITEM], new[row, FIRST], new[row, LAST]
        slot, tag = hashes[row] & mask, hashes[row] & TAG
        while index[slot]:
            at = (index[slot] ^ tag) - u64(1)
            if at < PLACE and pairs[at, USER] == user and pairs[at, ITEM] == item:
                first, last = min(first, pairs[at, FIRST]), max(last, pairs[at, LAST])
                break
            slot = (slot + u64(1)) & mask
        else:
            at, size = u64(size), size + 1
            index[slot], pairs[at, USER], pairs[at, ITEM] = tag + u64(size), user, item
        pairs[at, FIRST], pairs[at, LAST] = first, last
    return len(new), size
