"""Takes the fingerprints of each file while it is read."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.hashes import Hashes, pair_hash
from streamppm.engine.copies.file_ends import CONTEXT, CONTEXT_BITS, MOST_TIES, FileEnds
from streamppm.engine.copies.row_prints import RUN, WITNESSES, RowPrint
from streamppm.engine.sinks import Sink
from streamppm_connectors.cells import Cells
from streamppm_connectors.native import inline, kernel, mix, u64
from streamppm_connectors.values.arrays import Ints, frozen

FILTER_SIZE = 1 << 20
BLOCK = 128  # rows. Few blocks hold a record or a witness, and their minima tell which.
NO_HASHES = np.empty(0, np.uint64)
NO_STAMPS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Sighting:
    """The rows read from a file, and the witnesses of earlier files that were among them."""

    print: RowPrint = field(default_factory=RowPrint)
    ends: FileEnds = field(default_factory=FileEnds)
    rows: Counter[int] = field(default_factory=Counter)
    runs: set[int] = field(default_factory=set)
    stamps: set[int] = field(default_factory=set)

    def __add__(self, later: Self) -> "Sighting":
        found = (self.rows + later.rows, self.runs | later.runs, self.stamps | later.stamps)
        return Sighting(self.print + later.print, self.ends + later.ends, *found)


class PrintSink(Sink):
    def __init__(self, names: Collection[str], known: Hashes = NO_HASHES) -> None:
        """`known` is in ascending order, and holds every witness of the earlier files."""
        self._names, self._known = set(names), known
        self.sightings: dict[str, Sighting] = {}  # by the file's name

    def open(self) -> None:
        self._found: dict[str, Sighting] = {}
        self._origin, self._previous = "", (NO_HASHES, NO_HASHES)  # the last rows of a batch
        self._may_be_known = np.zeros(FILTER_SIZE if len(self._known) else 0, bool)
        self._may_be_known[self._known % FILTER_SIZE] = True

    def add(self, cells: Cells) -> None:
        cells = cells.as_read or cells
        if cells.origin not in self._names or not len(cells.user):
            return
        before = self._previous if self._origin == cells.origin else (NO_HASHES, NO_HASHES)
        (plain, stamped), start = row_hashes(cells, *before), len(before[0])
        self._origin, self._previous = cells.origin, (plain[-CONTEXT:], stamped[-CONTEXT:])
        clock = cells.stamps.clock if cells.stamps else ""

        total, _, minima = surveyed = _surveyed(plain, start)
        *witnesses, stamps = _witnesses(plain, stamped, start, minima)
        pairs = _opening_pairs(frozen(cells.user), frozen(cells.item)).tolist()
        opening, count = plain[start : start + RUN].tolist(), len(cells.user)
        witnesses = np.column_stack(witnesses).tolist()
        rows = RowPrint(
            count, total, opening, pairs, witnesses, clock, stamps.tolist() if clock else []
        )
        total, echoes, minima = _surveyed(stamped, start) if clock else surveyed
        first, last = (each.tolist() for each in _records(stamped, start, minima))
        closing = stamped[start:][-CONTEXT:].tolist()
        ends = FileEnds(count, total, clock, first, last, closing, echoes)
        new = Sighting(rows, ends, *self._met(plain, stamped, start))
        self._found[cells.origin] = _after(self._found.get(cells.origin), new)

    def _met(self, plain: Hashes, stamped: Hashes, start: int) -> tuple[Any, ...]:
        if not len(self._known):
            return ()
        met = _maybe_known(plain, start, self._may_be_known)
        met = met[self._are_known(plain[met])]
        rows, times = np.unique(plain[met], return_counts=True)
        runs, stamps = (
            set(hashes[self._are_known(hashes)].tolist())
            for hashes in (_runs_at(plain, met), stamped[met])
        )
        return Counter(dict(zip(rows.tolist(), times.tolist(), strict=True))), runs, stamps

    def _are_known(self, hashes: Hashes) -> NDArray[np.bool_]:
        return np.searchsorted(self._known, hashes) < np.searchsorted(self._known, hashes, "right")

    def close(self, shards: int) -> dict[str, Sighting]:
        return self._found

    def collect(self, pieces: list[dict[str, Sighting]]) -> None:
        self.sightings = {}
        for name, sighting in (each for piece in pieces for each in piece.items()):
            self.sightings[name] = _after(self.sightings.get(name), sighting)


def _after(earlier: Sighting | None, later: Sighting) -> Sighting:
    return later if earlier is None else earlier + later


def row_hashes(
    cells: Cells, plain_before: Hashes = NO_HASHES, stamped_before: Hashes = NO_HASHES
) -> tuple[Hashes, Hashes]:
    """Those of the rows as the statistics see them, and with their times, after some earlier."""
    time = NO_STAMPS if cells.time is None else cells.time
    user, item, value, time = map(frozen, (*cells[:3], time))
    plain = _hashed(user, item, value, time, plain_before)
    if cells.stamps is None:
        return plain, plain
    return plain, _stamped(plain[len(plain_before) :], frozen(cells.stamps.keys), stamped_before)


@kernel
def _hashed(
    user: NDArray[Any], item: NDArray[Any], value: NDArray[Any], time: Ints, before: Hashes
) -> Hashes:
    """What another format may round is left out: a value's last digits, and parts of a second."""
    with_before = np.empty(len(before) + len(user), np.uint64)
    with_before[: len(before)], hashes = before, with_before[len(before) :]
    rounded = np.empty(len(user), np.float32)
    for row in range(len(user)):
        rounded[row] = np.float32(value[row]) + np.float32(0)
    bits = rounded.view(np.uint32)
    for row in range(len(user)):
        hashes[row] = pair_hash(np.int64(user[row]), np.int64(item[row])) + u64(bits[row])
    for row in range(len(time)):
        hashes[row] += u64(time[row] // 10**9) << u64(32)
    for row in range(len(user)):
        hashes[row] = mix(hashes[row] + u64(1))
    return with_before


@kernel
def _stamped(plain: Hashes, stamps: Ints, before: Hashes) -> Hashes:
    with_before = np.empty(len(before) + len(plain), np.uint64)
    with_before[: len(before)], hashes = before, with_before[len(before) :]
    for row in range(len(plain)):
        hashes[row] = mix(plain[row] + u64(stamps[row]))
    return with_before


@kernel
def _opening_pairs(user: NDArray[Any], item: NDArray[Any]) -> Hashes:
    hashes = np.empty(min(len(user), RUN), np.uint64)
    for row in range(len(hashes)):
        hashes[row] = pair_hash(np.int64(user[row]), np.int64(item[row]))
    return hashes


@kernel
def _surveyed(hashes: Hashes, start: int) -> tuple[int, int, Hashes]:
    """From `start` on: their sum, how many equal the one before, and the lowest of each block."""
    total, minima = u64(0), np.empty(-((start - len(hashes)) // BLOCK), np.uint64)
    for number in range(len(minima)):
        block, lowest = hashes[start + number * BLOCK :][:BLOCK], ~u64(0)
        for row in range(len(block)):
            total, lowest = total + block[row], min(lowest, block[row])
        minima[number] = lowest
    echoes, own = 0, hashes[start:]
    for row in range(len(own) - 1):
        echoes += own[row] == own[row + 1]
    return total, echoes, minima


@inline
def _run_at(hashes: Hashes, row: int) -> Any:
    run = u64(0)
    for back in range(RUN if row >= RUN - 1 else 0):
        run += u64(2 * back + 1) * hashes[row - back]
    return run


@kernel
def _runs_at(hashes: Hashes, rows: Ints) -> Hashes:
    runs = np.empty(len(rows), np.uint64)
    for number in range(len(rows)):
        runs[number] = _run_at(hashes, rows[number])
    return runs


@kernel
def _witnesses(plain: Hashes, stamped: Hashes, start: int, minima: Hashes) -> NDArray[np.uint64]:
    """Four columns: the hashes in ascending order, their runs, counts and stamps."""
    found, size, ceiling = np.zeros((4, WITNESSES + 1), np.uint64), 0, ~u64(0)
    for block in range(len(minima)):
        begin = start + block * BLOCK
        for row in range(begin, min(begin + BLOCK, len(plain)) if minima[block] <= ceiling else 0):
            if plain[row] > ceiling:
                continue
            at = 0
            while at < size and found[0, at] < plain[row]:
                at += 1
            if at == size or found[0, at] != plain[row]:
                for moved in range(size, at, -1):
                    for column in range(4):
                        found[column, moved] = found[column, moved - 1]
                found[0, at], found[1, at] = plain[row], _run_at(plain, row)
                found[2, at], found[3, at] = 0, stamped[row]
                size = min(size + 1, WITNESSES)
                ceiling = found[0, size - 1] if size == WITNESSES else ceiling
            found[2, at], found[3, at] = found[2, at] + u64(1), min(found[3, at], stamped[row])
    return found[:, :size]


@inline
def _record_at(hashes: Hashes, row: int, start: int) -> tuple[Any, ...]:
    context, depth = u64(0), min(row, CONTEXT - 1)
    for back in range(depth + 1):
        context += hashes[row - back] << u64(CONTEXT_BITS * back)
    return hashes[row], u64(row - start), context, u64(depth)


@kernel
def _records(hashes: Hashes, start: int, minima: Hashes) -> tuple[Hashes, Hashes]:
    first, last = [_record_at(hashes, start, start)], [_record_at(hashes, len(hashes) - 1, start)]
    lowest = hashes[start]
    for block in range(len(minima)):
        begin = start + block * BLOCK
        for row in range(begin, min(begin + BLOCK, len(hashes)) if minima[block] < lowest else 0):
            if hashes[row] < lowest:
                lowest = hashes[row]
                first.append(_record_at(hashes, row, start))
    lowest, ties = hashes[-1], 1
    for block in range(len(minima) - 1, -1, -1):
        begin = start + block * BLOCK
        end = min(begin + BLOCK, len(hashes) - 1) if minima[block] <= lowest else begin
        for row in range(end - 1, begin - 1, -1):
            if hashes[row] < lowest or (hashes[row] == lowest and ties < MOST_TIES):
                lowest, ties = hashes[row], ties + 1 if hashes[row] == lowest else 1
                last.append(_record_at(hashes, row, start))
    return np.array(first), np.array(last)[::-1]


@kernel
def _maybe_known(hashes: Hashes, start: int, may_be_known: NDArray[np.bool_]) -> Ints:
    rows, size = np.empty(len(hashes), np.int64), u64(0)
    for row in range(start, len(hashes)):
        rows[size] = row
        size += u64(may_be_known[hashes[u64(row)] % u64(FILTER_SIZE)])
    return rows[:size]
