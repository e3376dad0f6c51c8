"""The statistics of a whole log and of each of its segments, whose samples share budgets."""

import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.id_moments import ById, UserMoments
from streamppm.accumulators.reserve import Peers, most_cells
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.sorting import file_rows
from streamppm.accumulators.statistics import Accumulators, Statistics
from streamppm.accumulators.timeline import Timeline
from streamppm_connectors.cells import Cells
from streamppm_native.arrays import frozen

PANELS_CELLS = 1 << 21  # of all the segments' panels together
TIMELINES_PAIRS = 1 << 20  # likewise
HELD_CELLS = 1 << 21
WHOLE = None
Populations = Mapping[int | None, Statistics]  # by the segment's key, or WHOLE
Merged = TypeVar("Merged", Statistics, Timeline)


def merged(*parts: Mapping[int | None, Merged]) -> Mapping[int | None, Merged]:
    found: dict[int | None, list[Merged]] = {}
    for part in parts:
        for key, statistics in part.items():
            found.setdefault(key, []).append(statistics)
    return {key: own[0].merge(*own[1:]) if own[1:] else own[0] for key, own in found.items()}


def shared_limit(sizes: Iterable[int], budget: int) -> int:
    """Segments of fewer cells than this keep them all, and the others share what is left.

    It never rises as cells are added, so a sample that was cut to it earlier was not cut too far.
    """
    left, ascending = budget, sorted(sizes)
    for others, size in zip(range(len(ascending), 0, -1), ascending, strict=True):
        if size > left // others:
            return left // others
        left -= size
    return budget


def sample_limits(sizes: Collection[int]) -> tuple[int, int]:
    """Of a segment's panel, and of its reserve."""
    return shared_limit(sizes, PANELS_CELLS), shared_limit(sizes, most_cells())


def timeline_limit(timelines: Mapping[int | None, Timeline]) -> int:
    sizes = (each.wanted for key, each in timelines.items() if key is not WHOLE)
    return shared_limit(sizes, TIMELINES_PAIRS)


def within_budget(populations: Populations) -> Populations:
    sizes = [each.moments.n for key, each in populations.items() if key is not WHOLE]
    in_panel, in_reserve = sample_limits(sizes)
    pairs = timeline_limit({key: each.timeline for key, each in populations.items()})
    return {
        key: each
        if key is WHOLE
        else each.having(
            panel=each.panel.within(in_panel),
            reserve=each.reserve.within(in_reserve),
            timeline=each.timeline.within(pairs),
        )
        for key, each in populations.items()
    }


class WholeAccumulators:
    def __init__(self, scope: Scope, peers: Peers) -> None:
        self._own = Accumulators(scope)
        self._own.reserver.peers = peers
        self.users: Mapping[int | None, ById[UserMoments]] = {WHOLE: self._own.users}

    def update(self, cells: Cells) -> None:
        self._own.update(cells)

    def freeze(self, shards: int) -> list[Populations]:
        return [{WHOLE: shard} for shard in self._own.freeze(shards)]


class SegmentAccumulators:
    """Holds cells back, so that a segment's tables take many while they are in cache."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._held_cells = scope, 0
        self._each: dict[int, Accumulators] = {}
        self._sizes = Counter[int]()
        self._held: dict[int, list[list[NDArray[Any]]]] = defaultdict(list)

    @property
    def users(self) -> Mapping[int | None, ById[UserMoments]]:
        return {key: each.users for key, each in self._each.items()}

    def update(self, cells: Cells) -> None:
        assert cells.segments is not None
        keys, codes = cells.segments
        columns, no_extras = tuple(map(frozen, cells[:3])), np.empty((0, 0), np.int64)
        filed = tuple(map(np.empty_like, columns))
        starts = file_rows(columns, no_extras, frozen(codes), len(keys), filed, no_extras)
        for key, (start, end) in zip(keys.tolist(), pairwise(starts.tolist()), strict=True):
            if start < end:
                self._held[key].append([column[start:end] for column in filed])
                self._sizes[key] += end - start
        self._held_cells += len(codes)
        if self._held_cells >= HELD_CELLS:
            self._accumulate()

    def _accumulate(self) -> None:
        limits = sample_limits(self._sizes.values())
        for key in self._sizes:
            if key not in self._each:
                self._each[key] = Accumulators(self._scope)
            self._each[key].limit_samples(*limits)
            if pieces := self._held.pop(key, None):
                user, item, value = map(np.concatenate, zip(*pieces, strict=True))
                self._each[key].update(Cells(user, item, value))
        self._held_cells = 0

    def freeze(self, shards: int) -> list[Populations]:
        """A segment lies in one shard."""
        self._accumulate()
        pieces: list[dict[int, Accumulators]] = [{} for _ in range(shards)]
        for key in list(self._each):
            pieces[key % shards][key] = self._each.pop(key)
        return list(map(_Unfrozen, pieces))


class _Unfrozen(Mapping[int | None, Statistics]):
    """Frozen when it is merged or sent: the tables of all segments and tasks at once are large."""

    def __init__(self, accumulators: dict[int, Accumulators]) -> None:
        self._keys, self._lock = list(accumulators), threading.Lock()
        self._each: dict[Any, Accumulators | Statistics] = dict(accumulators)

    def __getitem__(self, key: int | None) -> Statistics:
        with self._lock:
            if isinstance(found := self._each[key], Accumulators):
                self._each[key] = found = found.freeze()[0]
        return found

    def __iter__(self) -> Iterator[int]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
