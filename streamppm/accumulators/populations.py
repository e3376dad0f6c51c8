"""The statistics of a whole log and of each of its segments, whose panels share a budget."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.hashes import GOLDEN
from streamppm.accumulators.statistics import Accumulators, Statistics
from streamppm.options import Meaning
from streamppm_connectors.cells import Cells
from streamppm_connectors.native import kernel, u64
from streamppm_connectors.values.arrays import Floats, Ints, frozen
from streamppm_connectors.values.segments import MOST_SEGMENTS, too_many

PANELS_CELLS = 1 << 22  # of all the segments' panels together
SLOT_BITS = 13
WHOLE = None
Populations = Mapping[int | None, Statistics]  # by the segment's key, or WHOLE


def merged(*parts: Populations) -> Populations:
    found: dict[int | None, list[Statistics]] = {}
    for part in parts:
        for key, statistics in part.items():
            found.setdefault(key, []).append(statistics)
    return {key: one.merge(*rest) if rest else one for key, (one, *rest) in found.items()}


def panel_limit(sizes: Iterable[int]) -> int:
    """Segments of fewer cells than this keep them all, and the others share what is left.

    It never rises as cells are added, so a panel that was cut to it earlier was not cut too far.
    """
    left, ascending = PANELS_CELLS, sorted(sizes)
    for others, size in zip(range(len(ascending), 0, -1), ascending, strict=True):
        if size > left // others:
            return left // others
        left -= size
    return PANELS_CELLS


def within_budget(populations: Populations) -> Populations:
    limit = panel_limit(each.moments.n for key, each in populations.items() if key is not WHOLE)
    return {
        key: each if key is WHOLE else each.with_panel(each.panel.within(limit))
        for key, each in populations.items()
    }


class SegmentAccumulators:
    def __init__(self, meaning: Meaning) -> None:
        self._meaning = meaning
        self._each: dict[int, Accumulators] = {}
        self._sizes: dict[int, int] = {}

    def update(self, cells: Cells) -> None:
        assert cells.segment is not None
        keys, ends, user, item, value = _grouped(*map(frozen, (cells.segment, *cells[:3])))
        if len(self._each.keys() | set(keys.tolist())) > MOST_SEGMENTS:
            raise too_many("The log")
        for key, start, end in zip(keys.tolist(), [0, *ends[:-1]], ends, strict=False):
            if key not in self._each:
                self._each[key], self._sizes[key] = Accumulators(self._meaning), 0
            self._each[key].update(Cells(user[start:end], item[start:end], value[start:end]))
            self._sizes[key] += int(end - start)
        limit = panel_limit(self._sizes.values())
        for accumulators in self._each.values():
            accumulators.limit_panel(limit)

    def freeze(self, shards: int) -> list[Populations]:
        """A segment lies in one shard."""
        pieces: list[dict[int | None, Statistics]] = [{} for _ in range(shards)]
        for key in list(self._each):
            [pieces[key % shards][key]] = self._each.pop(key).freeze()
        return list(pieces)


@kernel
def _grouped(
    segment: Ints, user: NDArray[Any], item: NDArray[Any], value: NDArray[Any]
) -> tuple[Ints, Ints, Ints, Ints, Floats]:
    """A counting sort: the distinct keys, where each one's cells end, and the cells.

    It gives up at the first key too many, which it returns with the others.
    """
    slots, keys = np.full(1 << SLOT_BITS, -1, np.int16), np.empty(MOST_SEGMENTS + 1, np.int64)
    codes, ends = np.empty(len(segment), np.uint16), np.zeros(MOST_SEGMENTS + 2, np.int64)
    users, items = np.empty(len(user), user.dtype), np.empty(len(item), item.dtype)
    values, found = np.empty(len(value), value.dtype), 0
    for row in range(len(segment)):
        slot = (u64(segment[row]) * GOLDEN) >> u64(64 - SLOT_BITS)
        while slots[slot] >= 0 and keys[u64(slots[slot])] != segment[row]:
            slot = (slot + u64(1)) & u64(len(slots) - 1)
        if slots[slot] < 0:
            slots[slot], keys[found], found = found, segment[row], found + 1
            if found > MOST_SEGMENTS:
                return keys, ends, users, items, values
        codes[row] = slots[slot]
        ends[u64(slots[slot]) + u64(1)] += 1
    for code in range(found):
        ends[code + 1] += ends[code]
    for row in range(len(segment)):
        to = u64(ends[codes[row]])
        ends[codes[row]] += 1
        users[to], items[to], values[to] = user[row], item[row], value[row]
    return keys[:found], ends[:found], users, items, values
