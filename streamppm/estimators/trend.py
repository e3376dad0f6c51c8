"""How fast items' exposure fades, and how often users come back to an item.

The latest fifth of the new pairs is predicted in eight steps. With d an item's earlier pairs,
decayed with half-life h, e its share of all earlier pairs, and a = 0.3 for each item known so far,

    p = (d + a e) / (Σd + a)

and the gain is the mean of log(p / e) over the steps' pairs whose item is known.
"""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamppm.accumulators.timeline import FIRST, ITEM, LAST, Timeline
from streamppm_connectors.reading import DAY
from streamppm_native.arrays import Floats, Ints

SCORED, STEPS = 0.2, 8
PSEUDO_CLICKS = 0.3
LATEST = 0.05  # the stretch in which returns are counted
FEW_PAIRS, FEW_CLICKS = 100, 30
LEAST_GAIN, ERRORS = 0.02, 3
MOST_DOUBLINGS = 20
THINNING = 0.4  # in a share s of the pairs, the best half-life is about s^-0.4 times the log's
YEAR = 365
COMMON_RETURNS = 0.2


@dataclass(frozen=True)
class Trend:
    half_life_days: float | None  # None if all-time popularity predicts as well
    gain: float  # of that half-life over all-time popularity, in nats a click
    returning: float  # the share of the latest pairs that their users already had
    # Not in the JSON: the gain of each half-life that was tried, the shortest first.
    gains: tuple[tuple[float, float], ...] = field(default=(), repr=False, compare=False)
    left_out: float = field(default=0.0, repr=False, compare=False)  # a share of the pairs

    @property
    def repeats_are_common(self) -> bool:
        """So that lists should hold items that the user has."""
        return self.returning >= COMMON_RETURNS

    def to_dict(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in ("half_life_days", "gain", "returning")}


def trend_of(timeline: Timeline, half_life: float | None = None) -> Trend | None:
    """At this half-life in days, which may be infinite, or else at the best one."""
    item, first, last = _believed(timeline)
    is_given = half_life is not None and half_life < math.inf
    if not len(item) or first[0] == last.max() or (len(item) < FEW_PAIRS and not is_given):
        return None
    returning, thinning = _returning(first, last), timeline.share**THINNING
    # The sample's clock runs slow, so that every half-life below is the whole log's.
    steps = _Steps(item, first := first * thinning)
    gains = tuple((each, steps.gain(each)[0]) for each in _half_lives(first))
    if half_life is None:
        half_life = _peak(gains)
        gain, error = steps.gain(half_life)
        if gain < max(LEAST_GAIN * thinning, ERRORS * error):
            half_life = math.inf
    left_out = 1 - len(item) / len(timeline)
    if half_life == math.inf:
        return Trend(None, 0.0, returning, gains, left_out)
    return Trend(half_life, steps.gain(half_life)[0], returning, gains, left_out)


def _believed(timeline: Timeline) -> tuple[Ints, Floats, Floats]:
    """The pairs' items, and their first and last times in days, in the order of the first."""
    if not len(timeline) or timeline.is_mostly_undated:
        return np.empty(0, np.int64), np.empty(0), np.empty(0)
    pairs = timeline.pairs.compress(timeline.is_dated, axis=0)
    first, last = pairs[:, FIRST] / DAY, pairs[:, LAST] / DAY
    times = np.sort(np.append(first, last))
    start, end = -last_believed(-times[::-1]), last_believed(times)
    first, last = np.where(first < start, last, first), np.where(last > end, first, last)
    rows = np.flatnonzero((first >= start) & (first <= end))
    rows = rows[np.argsort(first[rows])]
    return pairs[rows, ITEM], first[rows], last[rows]


def last_believed(times: Floats) -> float:
    """Of ascending days. Up to a fifth are strays, if they follow a gap that is long for them."""
    early, late = times[len(times) // 5], times[len(times) * 4 // 5 :]
    leaps = np.diff(late) > np.maximum((late[:-1] - early) / 2, YEAR)
    return float(late[leaps.argmax() if leaps.any() else -1])


def _returning(first: Floats, last: Floats) -> float:
    """The latest rows span less than the latest new pairs, and more than the latest known times."""
    known = np.append(first, last[last > first])
    start = sum(np.quantile(times, 1 - LATEST, method="higher") for times in (first, known)) / 2
    return float((first[last >= start] < start).mean())


def _half_lives(first: Floats) -> list[float]:
    """Powers of two, from a small part of a step to beyond the log's span."""
    early, scored, end = first[len(first) // 10], first[int(len(first) * (1 - SCORED))], first[-1]
    if early == end:
        return []
    gaps = np.diff(first)
    longest = math.ceil(math.log2(2 * (end - early)))
    shortest = math.floor(math.log2(max((end - scored) / 256, gaps[gaps > 0].min() / 2)))
    return [2.0**power for power in range(max(shortest, longest - MOST_DOUBLINGS), longest + 1)]


def _peak(gains: tuple[tuple[float, float], ...]) -> float:
    """Of a parabola through the best half-life and its neighbours, to three digits."""
    if not gains:
        return math.inf
    best = max(range(len(gains)), key=lambda at: gains[at][1])
    half_life = gains[best][0]
    if 0 < best < len(gains) - 1:
        before, top, after = (gain for _, gain in gains[best - 1 : best + 2])
        half_life *= 2 ** ((after - before) / (2 * (2 * top - before - after)))
    return float(f"{half_life:.3g}")


class _Step(NamedTuple):
    passed: float  # days since the step before
    earlier: Ints  # the items of the pairs that have come meanwhile
    ages: Floats  # of those
    scored: Ints  # the items of its own pairs, where they are known
    ever: Floats  # their shares of all earlier pairs
    smoothing: float


class _Steps:
    """Rows that tie lie in one step, so that none predicts another."""

    def __init__(self, item: Ints, first: Floats) -> None:
        places = (len(first) * np.linspace(1 - SCORED, 1, STEPS + 1)[:-1]).astype(int)
        starts = np.searchsorted(first, first[places])
        starts = np.unique([*starts[starts > 0], len(first)])
        distinct, code = np.unique(item, return_inverse=True)
        self._items, self._steps = len(distinct), list[_Step]()
        counts, before = np.zeros(self._items), 0
        for start, stop in pairwise(starts):
            earlier, now = code[before:start], first[start - 1]
            counts += np.bincount(earlier, minlength=self._items)
            scored = code[start:stop][counts[code[start:stop]] > 0]
            passed, ages = now - first[max(before - 1, 0)], now - first[before:start]
            ever, smoothing = counts[scored] / start, PSEUDO_CLICKS * np.count_nonzero(counts)
            self._steps.append(_Step(passed, earlier, ages, scored, ever, smoothing))
            before = start

    def gain(self, half_life: float) -> tuple[float, float]:
        """And its standard error."""
        decayed, gains = np.zeros(self._items), [np.empty(0)]
        for passed, earlier, ages, scored, ever, smoothing in self._steps:
            decayed *= 0.5 ** (passed / half_life)
            decayed += np.bincount(earlier, np.exp2(ages * (-1 / half_life)), self._items)
            gains.append(np.log((decayed[scored] / ever + smoothing) / (decayed.sum() + smoothing)))
        each = np.concatenate(gains)
        error = float(each.std()) / math.sqrt(len(each)) if len(each) >= FEW_CLICKS else math.inf
        return float(each.sum()) / max(len(each), 1), error
