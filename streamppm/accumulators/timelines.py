"""The timelines of a whole log and of its segments. They are of rows, so they go beside cells."""

from collections.abc import Callable, Mapping

import numpy as np

from streamppm.accumulators.hashes import ALL_HASHES
from streamppm.accumulators.populations import WHOLE, Populations, merged, timeline_limit
from streamppm.accumulators.timeline import USER, Timeline, sampled_rows
from streamppm_connectors.cells import Cells
from streamppm_native.arrays import Ints, Mask

HELD_ROWS = 1 << 20
Timelines = Mapping[int | None, Timeline]  # as in Populations, but a segment may have none


def timelines_in(populations: Populations) -> Timelines:
    return {key: each.timeline for key, each in populations.items()}


def with_timelines(populations: Populations, timelines: Timelines) -> Populations:
    return {
        key: each.having(timeline=timelines.get(key, Timeline()))
        for key, each in populations.items()
    }


def joined_timelines(*parts: Timelines) -> Timelines:
    total = merged(*parts)
    limit = timeline_limit(total)
    return {key: each if key is WHOLE else each.within(limit) for key, each in total.items()}


def timelines_without(timelines: Timelines, is_gone: Callable[[Ints], Mask]) -> Timelines:
    """A segment that is left with no pairs leaves no trace."""
    rest = {key: each.without(is_gone(each.pairs[:, USER])) for key, each in timelines.items()}
    return {key: each for key, each in rest.items() if key is WHOLE or each.wanted}


class SegmentTrackers:
    """Holds sampled rows back, so that each segment takes many at once."""

    def __init__(self) -> None:
        self._timelines: Timelines = {}
        self._ceilings: dict[int | None, int] = {}
        self._held: list[tuple[Ints, Ints]] = []
        self._held_rows = 0

    def update(self, cells: Cells) -> None:
        if cells.times is None or cells.segments is None:
            return
        keys, codes = cells.segments
        ceilings = np.array([self._ceilings.get(k, ALL_HASHES) for k in keys.tolist()], np.uint64)
        rows, pairs = sampled_rows(cells, ceilings.take(codes, mode="clip"))
        self._held.append((keys.take(codes[rows], mode="clip"), pairs))
        self._held_rows += len(rows)
        if self._held_rows >= HELD_ROWS:
            self.freeze()

    def freeze(self) -> Timelines:
        if self._held_rows:
            segment, pairs = map(np.concatenate, zip(*self._held, strict=True))
            order, new = np.argsort(segment), dict[int | None, Timeline]()
            for rows in np.split(order, np.flatnonzero(np.diff(segment[order])) + 1):
                (tracker := Timeline().accumulator()).add(pairs.take(rows, axis=0))
                new[int(segment[rows[0]])] = tracker.freeze(1)[0]
            self._timelines = joined_timelines(self._timelines, new)
            self._ceilings = {key: each.ceiling for key, each in self._timelines.items()}
        self._held, self._held_rows = [], 0
        return self._timelines
