"""Per-id moments while rows arrive: records in the order of arrival, and a hash index to them.

The index has buckets of eight 32-bit entries. An entry holds the number of a record under a tag,
which is some bits of the id's hash. One vector operation searches a bucket, without a branch, and
the index is a fraction of the records' size, so it stays in cache longer than they do.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamppm.accumulators.hashes import ALL_HASHES, id_hash, in_sample, sample_ceiling
from streamppm_native.arrays import Floats, Ints, frozen
from streamppm_native.kernels import (
    LANES,
    count_nonzero,
    inline,
    kernel,
    least_xor,
    prefetch,
    u64,
)

COUNT, MEAN, M2, WORDS = map(np.uint64, range(1, 5))  # of a record, after its key
ID_RECORD = np.dtype([("key", "<i8"), ("n", "<f8"), ("mean", "<f8"), ("m2", "<f8")])
FAR_AHEAD = 128  # rows to prefetch ahead: each takes only a nanosecond or two
GROUP = 4096  # rows whose records are looked up together
FULLEST = 0.65  # of the index: about 3% of the ids then overflow their bucket
Records = NDArray[np.void]  # of ID_RECORD
Index = NDArray[np.uint32]  # 0 where an entry is free


def aligned_zeros(size: int, kind: DTypeLike = np.float64) -> NDArray[Any]:
    """A record that straddles two cache lines costs two trips to memory."""
    memory = np.zeros(size + 16, kind)
    start = -memory.ctypes.data % 64 // memory.itemsize
    return memory[start : start + size]


class IdTable:
    """With a `limit`, it keeps the ids with the smallest hashes: a sample that merges."""

    def __init__(self, limit: int | None = None, expected: int = 0) -> None:
        self._limit, self.ceiling = limit, ALL_HASHES
        self._origin = 0.0  # means are held relative to it, which keeps their small digits
        self._words, self._size = np.zeros(0), 0
        self._make_room(expected)

    def __len__(self) -> int:
        return self._size

    @property
    def _records(self) -> Records:
        return self._words[: 4 * self._size].view(ID_RECORD)

    def update(self, keys: NDArray[Any], values: NDArray[Any]) -> None:
        keys = np.ascontiguousarray(keys, np.int64)
        values = np.ascontiguousarray(values, np.float32 if values.dtype == np.float32 else float)
        if self.ceiling < ALL_HASHES:
            kept = in_sample(keys, self.ceiling)
            keys, values = keys[kept], values[kept]
        if not self._size and len(values) and not self._origin:
            self._origin = float(values[0])
        while len(keys):
            if not self._size:
                self._start(keys[0])
            table = self._index, self._words, self._size, self._room
            taken, self._size = _add_values(*table, frozen(keys), frozen(values), self._origin)
            keys, values = keys[taken:], values[taken:]
            if len(keys):
                self._make_room(1)

    def absorb(self, other: Records, ceiling: int = ALL_HASHES) -> None:
        self.ceiling = min(self.ceiling, ceiling)
        if self._size + len(other) > self._room:
            self._make_room(len(other))
        if len(other) and not self._size:
            self._start(other["key"][0])
        words = frozen(other.view(np.float64))
        self._size = _add_moments(self._index, self._words, self._size, words, self._origin)

    def _start(self, key: int) -> None:
        """A guess must name some record, so the first id gets an empty one."""
        self._size = 1
        self._records[0] = key, 0, 0, 0
        _index_records(self._index, self._words, self._size)

    def _make_room(self, more: int) -> None:
        if self._limit is not None and self._size > self._limit:
            self._thin_out()
        records = self._records
        wanted = max(self._size + more, self._size * 3 // 2, 256)
        entries = 1 << int(wanted / FULLEST).bit_length()
        self._room = int(FULLEST * entries) if self._size else wanted
        self._index = aligned_zeros(entries, np.uint32)
        if 4 * self._room > len(self._words):
            # Twice the room, since pages cost nothing until they are written, and a copy does.
            self._words = aligned_zeros(4 * self._room * (2 if self._size else 1))
            self._words[: 4 * self._size] = records.view(np.float64)
        _index_records(self._index, self._words, self._size)

    def freeze(self, shards: int = 1) -> list[Records]:
        """The ids in `shards` groups by hash. The table gives up its memory as they fill."""
        del self._index
        self._thin_out()
        ends = _group_by_shard(self._words[: 4 * self._size], shards, self._origin)
        if shards == 1:
            return [self._records]
        return [self._cut_off(start) for start in [*ends[-2::-1], 0]][::-1]

    def _thin_out(self) -> None:
        kept, self.ceiling = sampled(self._records, self.ceiling, self._limit)
        if len(kept) < self._size:
            self._size = len(kept)
            self._records[:] = kept

    def _cut_off(self, start: int) -> Records:
        """The records from `start` on, in memory of their own, which a merge can free early."""
        piece = self._words[4 * start : 4 * self._size].copy()
        memory: Any = self._words.base
        margin = (self._words.ctypes.data - memory.ctypes.data) // memory.itemsize
        memory.resize(margin + 4 * start, refcheck=False)  # no other view of it is alive
        self._words, self._size = memory[margin:], start
        return piece.view(ID_RECORD)


def sampled(records: Records, ceiling: int, limit: int | None) -> tuple[Records, int]:
    """At most `limit` of the ids under a ceiling, and the ceiling that keeps just those."""
    ceiling = min(ceiling, sample_ceiling(records["key"], limit))
    return records[in_sample(records["key"], ceiling)] if ceiling < ALL_HASHES else records, ceiling


def by_shard(records: Records, shards: int) -> list[Records]:
    """A copy of them, in groups by hash."""
    records = records.copy()
    return np.split(records, _group_by_shard(records.view(np.float64), shards, 0.0)[:-1])


def shard_ends(records: Records, shards: int) -> Iterator[int]:
    """Of records that lie in the order of their shards. It reads only a few of them."""
    end = 0
    for shard in range(shards):
        yield (end := _end_of_shard(frozen(records.view(np.int64)), shard, shards, end))


@inline
def _place(key: Any, last: Any) -> tuple[Any, Any]:
    """The first entry of the key's bucket, and its tag, which is never 0.

    `last` is the index's last entry, and so marks the bits that number a record. A sample's
    hashes share their highest bits, so those are not used.
    """
    hashed = id_hash(key)
    return (hashed * u64(LANES)) & last, (u64(np.uint32(hashed >> u64(24))) | u64(1 << 31)) & ~last


@kernel
def _guess(index: Index, size: int, keys: Ints, work: Index) -> Index:
    """For each key, the number of a record: nearly always its own, if it has one."""
    buckets, tags = work[0], work[1]
    guesses: Index = work[2]
    last, newest = u64(len(index) - 1), np.uint32(size - 1)
    for row in range(len(keys)):  # loops of their own use vector registers
        buckets[row], tags[row] = _place(keys[row], last)
    for row in range(min(len(keys), FAR_AHEAD)):
        prefetch(index, buckets[row])
    for row in range(len(keys)):
        prefetch(index, buckets[u64(row + FAR_AHEAD)])
        guesses[row] = least_xor(index, buckets[row], tags[row])
    for row in range(len(keys)):
        guesses[row] = min(guesses[row], newest)
    return guesses


@kernel
def _find_or_add(index: Index, keys: Ints, size: Any, key: Any) -> Any:
    """The number of the key's record: `size`, if it is new.

    It has one exit, or numba would count references to the arrays in each call, atomically.
    """
    last = u64(len(index) - 1)
    at, tag = _place(key, last)
    if least_xor(index, at, np.uint32(tag)) > last:  # no entry of the bucket has its tag
        at = (at + count_nonzero(index, at)) & last
    number = u64(index[at]) ^ tag
    while number != tag and (number > last or keys[number * WORDS] != key):
        at = (at + u64(1)) & last
        number = u64(index[at]) ^ tag
    number = u64(size) if number == tag else number
    index[at] = tag | number
    return number


@kernel
def _index_records(index: Index, words: Floats, size: int) -> None:
    keys, last = words.view(np.int64), u64(len(index) - 1)
    for number in range(size):
        prefetch(index, _place(keys[u64(min(number + FAR_AHEAD, size - 1)) * WORDS], last)[0])
        _find_or_add(index, keys, number, keys[u64(number) * WORDS])


@kernel
def _add_values(
    index: Index, words: Floats, size: int, room: int, keys: Ints, values: Any, origin: float
) -> tuple[int, int]:
    """Welford's update. Stops short of `room` ids. Returns the rows taken, and the new size."""
    own_keys, work = words.view(np.int64), np.zeros((3, GROUP + FAR_AHEAD), np.uint32)
    taken = 0
    while taken < len(keys) and room - size >= min(GROUP, room // 8):
        stop = taken + min(GROUP, room - size)
        group, their_values = keys[taken:stop], values[taken:stop]
        taken += len(group)
        guesses = _guess(index, size, group, work)
        for row in range(min(len(group), FAR_AHEAD)):
            prefetch(words, guesses[row] * WORDS)
        for row in range(len(group)):
            prefetch(words, guesses[u64(row + FAR_AHEAD)] * WORDS)
            key, at, value = group[row], guesses[row] * WORDS, their_values[row] - origin
            if own_keys[at] != key:
                at = _find_or_add(index, own_keys, size, key) * WORDS
                if at == u64(size) * WORDS:
                    own_keys[at], size = key, size + 1
                    words[at + COUNT], words[at + MEAN], words[at + M2] = 1.0, value, 0.0
                    continue
            count, gap = words[at + COUNT] + 1, value - words[at + MEAN]
            mean = words[at + MEAN] + gap * (1 / count)
            words[at + COUNT], words[at + MEAN] = count, mean
            words[at + M2] += gap * (value - mean)
    return taken, size


@kernel
def _add_moments(index: Index, words: Floats, size: int, others: Floats, origin: float) -> int:
    """Chan's update. Returns the new size."""
    own_keys, work = words.view(np.int64), np.zeros((3, GROUP + FAR_AHEAD), np.uint32)
    for start in range(0, len(others), 4 * GROUP):
        records = others[start : start + 4 * GROUP]
        group = records.view(np.int64)[::4].copy()
        guesses = _guess(index, size, group, work)
        for row in range(len(group)):
            prefetch(words, guesses[u64(row + FAR_AHEAD)] * WORDS)
            key, at, other = group[row], guesses[row] * WORDS, u64(row) * WORDS
            count, mean = records[other + COUNT], records[other + MEAN] - origin
            if own_keys[at] != key:
                at = _find_or_add(index, own_keys, size, key) * WORDS
                if at == u64(size) * WORDS:
                    own_keys[at], size = key, size + 1
                    words[at + COUNT], words[at + MEAN] = count, mean
                    words[at + M2] = records[other + M2]
                    continue
            before, gap = words[at + COUNT], mean - words[at + MEAN]
            share = count / (before + count)
            words[at + COUNT] += count
            words[at + MEAN] += gap * share
            words[at + M2] += records[other + M2] + gap * gap * before * share
    return size


@kernel
def _group_by_shard(words: Floats, shards: int, origin: float) -> Ints:
    """In place. Returns where each shard ends."""
    keys, ends = words.view(np.int64), np.zeros(shards, np.int64)
    for record in range(len(words) // 4):
        words[u64(record) * WORDS + MEAN] += origin
        ends[shard_of(keys[u64(record) * WORDS], shards)] += 1
    free = np.zeros(shards, np.int64)
    for shard in range(1, shards):
        free[shard] = ends[shard - 1]
        ends[shard] += ends[shard - 1]
    # Each swap puts one record in its place. What comes back waits for the next round.
    misplaced = (len(words) // 4) * (shards > 1)
    while misplaced:
        for shard in range(shards):
            misplaced -= ends[shard] - free[shard]
            for record in range(free[shard], ends[shard]):
                at = u64(record) * WORDS
                home = shard_of(keys[at], shards)
                to = u64(free[home]) * WORDS
                free[home] += 1
                prefetch(keys, to + u64(16))
                for word in range(WORDS):
                    keys[at + word], keys[to + word] = keys[to + word], keys[at + word]
    return ends


@kernel
def _end_of_shard(words: Ints, shard: int, shards: int, start: int) -> int:
    end = len(words) // 4
    while start < end:
        middle = (start + end) // 2
        if shard_of(words[4 * middle], shards) <= u64(shard):
            start = middle + 1
        else:
            end = middle
    return end


@inline
def shard_of(key: Any, shards: int) -> Any:
    # From the low bits: a sample's hashes all have small high ones.
    return u64(((id_hash(key) & u64(0xFFFFFFFF)) * u64(shards)) >> u64(32))
