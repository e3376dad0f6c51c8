"""Per-id moments while rows arrive: an open-addressing hash table, 32 bytes a slot."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.hashes import ALL_HASHES, GOLDEN, id_hash, in_sample, sample_ceiling
from streamppm_connectors.native import i64, inline, kernel, prefetch, u64
from streamppm_connectors.values.arrays import Floats, Ints, frozen

# A slot is four words. It is free while its count is 0.
KEY, COUNT, MEAN, M2, WORDS = map(np.uint64, range(5))
ID_RECORD = np.dtype([("key", "<i8"), ("n", "<f8"), ("mean", "<f8"), ("m2", "<f8")])
LOOKAHEAD = 32  # rows: enough to hide a trip to memory
GROUP = 512  # rows whose slots are found together
CACHED_BITS = 21  # smaller tables are kept emptier, since speed is then worth more than memory
Words = NDArray[np.uint64]
Records = NDArray[np.void]  # of ID_RECORD


def aligned_zeros(words: int) -> Floats:
    """A slot that straddles two cache lines costs two trips to memory."""
    memory = np.zeros(words + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + words]


class IdTable:
    """With a `limit`, it keeps the ids with the smallest hashes: a sample that merges."""

    def __init__(self, limit: int | None = None, expected: int = 0) -> None:
        self._limit, self.ceiling = limit, ALL_HASHES
        self._origin = 0.0  # means are held relative to it, which keeps their small digits
        self._allocate(expected)

    def _allocate(self, ids: int) -> None:
        self._bits, self._size = 10, 0
        while self._capacity() < ids:
            self._bits += 1
        self._slots = aligned_zeros(4 << self._bits)

    def _capacity(self) -> int:
        return int((0.5 if self._bits < CACHED_BITS else 0.72) * 2**self._bits)

    def update(self, keys: NDArray[Any], values: NDArray[Any]) -> None:
        keys, values = np.ascontiguousarray(keys, np.int64), np.ascontiguousarray(values, float)
        if self.ceiling < ALL_HASHES:
            kept = in_sample(keys, self.ceiling)
            keys, values = keys[kept], values[kept]
        if not self._size and len(values) and not self._origin:
            self._origin = float(values[0])
        while len(keys):
            room = self._capacity() - self._size
            taken, added = _add_values(
                self._slots, self._bits, room, frozen(keys), frozen(values), self._origin
            )
            self._size += added
            keys, values = keys[taken:], values[taken:]
            if len(keys):
                self._make_room(1)

    def absorb(self, other: Records, ceiling: int = ALL_HASHES) -> None:
        self.ceiling = min(self.ceiling, ceiling)
        if self._size + len(other) > self._capacity():
            self._make_room(len(other))
        words = frozen(other.view(np.float64))
        self._size += _add_moments(self._slots, self._bits, words, self._origin)

    def _make_room(self, more: int) -> None:
        words, ids = self._slots, self._size
        if self._limit is not None and ids > self._limit:
            words = self._sample().view(np.float64)
            ids = len(words) // 4
        self._allocate(max(ids + more, ids * 3 // 2))
        self._size = _add_moments(self._slots, self._bits, frozen(words), 0.0)

    def _sample(self) -> Records:
        records = _pack(self._slots, self._size, 1, 0.0)[0].view(ID_RECORD)
        records, self.ceiling = sampled(records, self.ceiling, self._limit)
        return records

    def freeze(self, shards: int = 1) -> list[Records]:
        """The ids in `shards` groups by hash."""
        words, size = self._slots, self._size
        if self._limit is not None or self.ceiling < ALL_HASHES:
            words = self._sample().view(np.float64).copy()
            size = len(words) // 4
        packed, ends = _pack(words, size, shards, self._origin)
        return np.split(packed.view(ID_RECORD), ends[:-1])


def sampled(records: Records, ceiling: int, limit: int | None) -> tuple[Records, int]:
    """At most `limit` of the ids under a ceiling, and the ceiling that keeps just those."""
    ceiling = min(ceiling, sample_ceiling(records["key"], limit))
    return records[in_sample(records["key"], ceiling)] if ceiling < ALL_HASHES else records, ceiling


@inline
def _home(key: Any, bits: Any) -> Any:
    """Ids that count up from 0 or 1, as most do, land side by side and never collide."""
    scatter = ((u64(key) >> bits) * GOLDEN) >> (u64(64) - bits)
    return ((u64(key) + scatter) & ((u64(1) << bits) - u64(1))) * WORDS


@inline
def _next_slot(slot: Any, key: Any, bits: Any) -> Any:
    """The stride depends on the key, so that a solid run of ids is left in one step."""
    stride = ((u64(key) * GOLDEN) >> u64(31)) | u64(1)
    return (slot + stride * WORDS) & ((WORDS << bits) - u64(1))


@kernel
def _find_slots(slots: Floats, bits: Any, keys: Ints, found: Words, searching: Words) -> None:
    """Probes for many keys in step, so that trips to memory overlap and nothing branches."""
    slot_keys, left = slots.view(np.int64), u64(len(keys))
    for row in range(len(keys)):
        found[row], searching[row] = _home(keys[row], bits), row
        prefetch(slots, found[row])
    while left:
        tried, left = left, u64(0)
        for step in range(tried):
            at = searching[step]
            searching[left] = at
            left += u64((slot_keys[found[at]] != keys[at]) & (slot_keys[found[at] + COUNT] != 0))
        for step in range(left):
            at = searching[step]
            found[at] = _next_slot(found[at], keys[at], bits)
            prefetch(slots, found[at])


@kernel
def _add_values(
    slots: Floats, log_size: int, room: int, keys: Ints, values: Floats, origin: float
) -> tuple[int, int]:
    """Welford's update. Stops before the row that would add more than `room` ids."""
    slot_keys, bits, added = slots.view(np.int64), u64(log_size), 0
    found, searching = np.empty(GROUP, np.uint64), np.empty(GROUP, np.uint64)
    for row in range(len(keys)):
        if row % GROUP == 0:
            _find_slots(slots, bits, keys[row : row + GROUP], found, searching)
        key, slot = keys[row], found[u64(row) % u64(GROUP)]
        while slot_keys[slot] != key and slots[slot + COUNT] != 0:
            slot = _next_slot(slot, key, bits)
        count = slots[slot + COUNT] + 1
        if count == 1:
            if added == room:
                return row, added
            slot_keys[slot] = key
            added += 1
        value = values[u64(row)] - origin
        gap = value - slots[slot + MEAN]
        mean = slots[slot + MEAN] + gap * (1 / count)
        slots[slot + COUNT], slots[slot + MEAN] = count, mean
        slots[slot + M2] += gap * (value - mean)
    return len(keys), added


@kernel
def _add_moments(slots: Floats, log_size: int, others: Floats, origin: float) -> int:
    """Chan's update, from records or from another table's slots."""
    slot_keys, keys, bits, added = slots.view(np.int64), others.view(np.int64), u64(log_size), 0
    for record in range(len(others) // 4):
        at = u64(record) * WORDS
        if 4 * (record + LOOKAHEAD) < len(others):
            prefetch(slots, _home(keys[at + WORDS * u64(LOOKAHEAD)], bits))
        if others[at + COUNT] == 0:
            continue
        key = keys[at]
        slot = _home(key, bits)
        while slot_keys[slot] != key and slots[slot + COUNT] != 0:
            slot = _next_slot(slot, key, bits)
        before = slots[slot + COUNT]
        added += before == 0
        share = others[at + COUNT] / (before + others[at + COUNT])
        gap = others[at + MEAN] - origin - slots[slot + MEAN]
        slot_keys[slot] = key
        slots[slot + COUNT] += others[at + COUNT]
        slots[slot + MEAN] += gap * share
        slots[slot + M2] += others[at + M2] + gap * gap * before * share
    return added


@kernel
def _pack(slots: Floats, size: int, shards: int, origin: float) -> tuple[Floats, Ints]:
    """The slots in use, grouped by shard, and where each shard ends."""
    keys = slots.view(np.int64)
    ends = np.zeros(shards + 1, np.int64)
    for at in range(0, len(slots) if shards > 1 else 0, 4):
        ends[_shard(keys[u64(at)], shards) + 1] += slots[u64(at) + COUNT] != 0
    for shard in range(shards):
        ends[shard + 1] += ends[shard]
    packed = np.empty(4 * size)
    packed_keys = packed.view(np.int64)
    for slot in range(len(slots) // 4):
        at = u64(slot) * WORDS
        if slots[at + COUNT] != 0:
            shard = _shard(keys[at], shards)
            to = u64(ends[shard]) * WORDS
            ends[shard] += 1
            packed_keys[to], packed[to + COUNT] = keys[at], slots[at + COUNT]
            packed[to + MEAN], packed[to + M2] = slots[at + MEAN] + origin, slots[at + M2]
    return packed, ends[:shards]


@inline
def _shard(key: Any, shards: int) -> Any:
    # From the low bits: a sample's hashes all have small high ones.
    return i64(((id_hash(key) & u64(0xFFFFFFFF)) * u64(shards)) >> u64(32))
