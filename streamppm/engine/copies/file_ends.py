"""Fingerprints of how a file starts and ends, which find an overlap of any length.

If a file starts with the end of another, take the row of lowest hash in the overlap. It is lower
than all the rows before it in the one file, and than all the rows after it in the other. Of n rows
only about ln n are such records, so a file can keep them all. The same holds in the order of time,
whatever the order of the file: those records are its edges.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from streamppm.engine.copies.fingerprints import FEW_ROWS, SEGMENTS

CONTEXT, CONTEXT_BITS = 16, 4  # the rows that a record's context sums, each shifted so much further
TELLING_DEPTH = 8  # rows before a record, which do not match by chance
MOST_TIES = 4
# A record is a row's hash, its position, its context, and how many rows before it are in that.
Records = list[list[int]]
Edge = list[list[int]]  # times and hashes, the outermost first
EARLY, LATE = -1, 1  # the ways out
TIE_BREAKS = 1 << 20  # rows of one time are ordered by their hashes' last bits, at both edges
HOUR = 3600


@dataclass(frozen=True)
class FileEnds:
    """Here a row's hash includes its time and its segment, if it has them."""

    count: int = 0
    total: int = 0
    clock: str = ""
    first: Records = field(default_factory=list)  # each lower than all the rows before it
    last: Records = field(default_factory=list)  # each no higher than any row after it
    closing: list[int] = field(default_factory=list)  # the hashes of the last CONTEXT rows
    echoes: int = 0  # rows that equal the one before, as double clicks do
    earliest: Edge = field(default_factory=list)  # if its times are in seconds
    latest: Edge = field(default_factory=list)

    def __add__(self, later: Self) -> "FileEnds":
        if not (self.count and later.count):
            return self if self.count else later
        first, last = (
            [[row, self.count + position, *rest] for row, position, *rest in records]
            for records in (later.first, later.last)
        )
        lowest = later.last[0][0]
        kept = [record for record in self.last if record[0] <= lowest]
        surplus = max(sum(record[0] == lowest for record in kept + last) - MOST_TIES, 0)
        lower = sum(record[0] < lowest for record in kept)
        return FileEnds(
            self.count + later.count,
            (self.total + later.total) % 2**64,
            self.clock if self.clock == later.clock else "",
            self.first + [record for record in first if record[0] < self.first[-1][0]],
            kept[:lower] + kept[lower + surplus :] + last,
            [*self.closing, *later.closing][-CONTEXT:],
            self.echoes + later.echoes + (self.closing[-1] == later.first[0][0]),
            _joined(self.earliest, later.earliest, EARLY),
            _joined(self.latest, later.latest, LATE),
        )

    @property
    def has_times(self) -> bool:
        return self.clock not in ("", SEGMENTS)

    @property
    def is_coarse(self) -> bool:
        """Whether its times are only dates or hours, at which a row can well recur."""
        return bool(self.latest) and not any(time % HOUR for time, _ in self.earliest + self.latest)

    @property
    def edge_keys(self) -> set[int]:
        return {row for _, row in (*self.earliest, *self.latest)}

    def may_hold(self, time: int, row: int) -> bool:
        return all(
            any(low <= row and _reach(at, low, out) >= _reach(time, row, out) for at, low in edge)
            for edge, out in ((self.earliest, EARLY), (self.latest, LATE))
        )

    @property
    def keys(self) -> list[int]:
        return [record[0] for record in (*self.first, *self.last)]

    def total_of(self, rows: range) -> int | None:
        """Of the hashes of these rows, if that can be told without reading them."""
        if len(rows) == self.count:
            return self.total
        if rows.stop == self.count and len(rows) <= len(self.closing):
            return sum(self.closing[-len(rows) :]) % 2**64
        return None


def _reach(time: int, row: int, outward: int) -> int:
    return outward * time * TIE_BREAKS + row % TIE_BREAKS


def _joined(one: Edge, other: Edge, outward: int) -> Edge:
    edge: Edge = []
    for time, row in sorted(one + other, key=lambda each: -_reach(each[0], each[1], outward)):
        if one and other and (not edge or row < edge[-1][1]):
            edge.append([time, row])
    return edge


class Joint(NamedTuple):
    """So many rows may both end one file and start another."""

    rows: int
    is_telling: bool  # even if the rows turn out not to be exactly the same


def joints(earlier: FileEnds, later: FileEnds) -> Iterator[Joint]:
    least = 1 if earlier.has_times and later.has_times else FEW_ROWS
    lowest, size = earlier.first, len(earlier.first)
    if earlier.count < later.count and _are_alike(lowest, later.first[:size]):
        yield Joint(earlier.count, False)
    ties = Counter(record[0] for record in earlier.last)
    by_hash = {record[0]: number for number, record in enumerate(later.first)}
    for number, (row, position, context, depth) in enumerate(earlier.last):
        # Without times, a row that recurs within a file is likely to start the next one too.
        if row not in by_hash or (least > 1 and ties[row] > 1):
            continue
        (_, before, their_context, their_depth), *lower = later.first[by_hash[row] :]
        rows, depth = before + earlier.count - position, min(depth, their_depth)
        if (context - their_context) % 2 ** (CONTEXT_BITS * (depth + 1)):
            continue
        is_lowest = not lower or lower[0][1] >= rows
        is_lowest &= all(
            at < position - before for low, at, *_ in earlier.last[:number] if low < row
        )
        if least <= rows <= min(earlier.count, later.count) and is_lowest:
            yield Joint(rows, depth >= TELLING_DEPTH)


def _are_alike(ours: Records, theirs: Records) -> bool:
    return [record[:2] for record in ours] == [record[:2] for record in theirs]
