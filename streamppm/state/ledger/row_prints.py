"""Fingerprints of a file's rows, which outlive its bytes when it is compacted or converted."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.hashes import Hashes, pair_hash, pair_hashes
from streamppm.engine.sinks import Sink
from streamppm_connectors.cells import Cells
from streamppm_connectors.native import kernel, mix, u64
from streamppm_connectors.values.arrays import Ints, Mask, frozen

WITNESSES = 16
RUN = 4  # so many rows in one order hardly ever recur by chance, though single rows may
FILTER_SIZE = 1 << 20
_RUN_WEIGHTS = np.array([7, 5, 3, 1], np.uint64)


@dataclass(frozen=True)
class RowPrint:
    count: int = 0
    total: int = 0  # of the rows' hashes: those of a file's parts add up to it, in any order
    opening: list[int] = field(default_factory=list)  # the hashes of the first RUN rows
    opening_pairs: list[int] = field(default_factory=list)  # and of their pairs alone
    # The lowest hashes of rows. Each has that of the run which it first ends, or 0 near the top,
    # and the number of times that it occurs.
    witnesses: list[list[int]] = field(default_factory=list)

    @cached_property
    def rows(self) -> Counter[int]:
        return Counter({row: times for row, _, times in self.witnesses})

    @property
    def runs(self) -> set[int]:
        return {run for _, run, _ in self.witnesses if run}

    def __add__(self, later: Self) -> "RowPrint":
        runs = {row: run for row, run, _ in [*later.witnesses, *self.witnesses]}
        times = self.rows + later.rows
        return RowPrint(
            self.count + later.count,
            (self.total + later.total) % 2**64,
            [*self.opening, *later.opening][:RUN],
            [*self.opening_pairs, *later.opening_pairs][:RUN],
            [[row, runs[row], times[row]] for row in sorted(runs)[:WITNESSES]],
        )

    def share_among(self, rows: Counter[int]) -> float:
        """Of its witnesses, those that are there just as often. Chance seldom matches that."""
        return sum(rows[row] == times for row, times in self.rows.items()) / max(len(self.rows), 1)

    def witnesses_within(self, whole: Self) -> int:
        """How many they share, if these rows can all be among those of `whole`, and else none."""
        ceiling = max(whole.rows) if len(whole.rows) == WITNESSES else 2**64
        comparable = [row for row in self.rows if row <= ceiling]
        return len(comparable) * all(whole.rows[row] >= self.rows[row] for row in comparable)


@dataclass(frozen=True)
class Sighting:
    """The rows read from a file, and the witnesses of earlier files that were among them."""

    print: RowPrint = RowPrint()
    rows: Counter[int] = field(default_factory=Counter)
    runs: frozenset[int] = frozenset()

    def __add__(self, later: Self) -> "Sighting":
        return Sighting(self.print + later.print, self.rows + later.rows, self.runs | later.runs)


class PrintSink(Sink):
    def __init__(self, names: set[str], known: Hashes) -> None:
        """`known` is in ascending order, and holds every witness of the earlier files."""
        self._names, self._known = names, known
        self.sightings: dict[str, Sighting] = {}  # by the file's name

    def open(self) -> None:
        self._found: dict[str, Sighting] = {}
        self._previous = ("", np.empty(0, np.uint64))  # the last rows of the batch before
        self._may_be_known = np.zeros(FILTER_SIZE, bool)
        self._may_be_known[self._known % FILTER_SIZE] = True

    def add(self, cells: Cells) -> None:
        if cells.origin not in self._names or not len(cells.user):
            return
        so_far = self._found.get(cells.origin, Sighting())
        before = self._previous[1][: RUN * (self._previous[0] == cells.origin)]
        with_before = np.empty(len(before) + len(cells.user), np.uint64)
        with_before[: len(before)], hashes = before, with_before[len(before) :]
        self._previous = (cells.origin, with_before[1 - RUN :])
        # What another format may round is left out: a value's last digits, and parts of a second.
        with np.errstate(over="ignore"):
            values = (cells.value.astype(np.float32) + np.float32(0)).view(np.uint32)
        time = np.empty(0, np.int64) if cells.time is None else cells.time
        _hash_rows(frozen(cells.user), frozen(cells.item), values, frozen(time), hashes)

        def runs_at(rows: Ints) -> Hashes:
            places = rows[:, None] + np.arange(len(before) + 1 - RUN, len(before) + 1)
            return np.where(places[:, 0] < 0, 0, with_before[places.clip(0)] @ _RUN_WEIGHTS)

        lowest = so_far.print.witnesses
        ceiling = lowest[-1][0] if len(lowest) == WITNESSES else _ceiling_of_lowest(hashes)
        low, met = _of_interest(hashes, np.uint64(ceiling), self._may_be_known)
        _, firsts, repeats = np.unique(hashes[low], return_index=True, return_counts=True)
        low, repeats = low[firsts[:WITNESSES]], repeats[:WITNESSES].astype(np.uint64)
        met = met[self._are_known(hashes[met])]
        witnesses = np.column_stack([hashes[low], runs_at(low), repeats]).tolist()
        runs, (rows, times) = runs_at(met), np.unique(hashes[met], return_counts=True)
        pairs = pair_hashes(*(np.array(ids[:RUN], np.int64) for ids in cells[:2])).tolist()
        self._found[cells.origin] = so_far + Sighting(
            RowPrint(len(hashes), int(hashes.sum()), hashes[:RUN].tolist(), pairs, witnesses),
            Counter(dict(zip(rows.tolist(), times.tolist(), strict=True))),
            frozenset(runs[self._are_known(runs)].tolist()),
        )

    def _are_known(self, hashes: Hashes) -> Mask:
        return np.searchsorted(self._known, hashes) < np.searchsorted(self._known, hashes, "right")

    def close(self, shards: int) -> dict[str, Sighting]:
        return self._found

    def collect(self, pieces: list[dict[str, Sighting]]) -> None:
        self.sightings = {}
        for name, sighting in (each for piece in pieces for each in piece.items()):
            self.sightings[name] = self.sightings.get(name, Sighting()) + sighting


def _ceiling_of_lowest(hashes: Hashes) -> int:
    """The highest witness of the first rows, above which no witness of them all can lie."""
    lowest = np.unique(hashes[:1024])
    return int(lowest[WITNESSES - 1]) if len(lowest) >= WITNESSES else 2**64 - 1


@kernel
def _hash_rows(
    user: NDArray[Any], item: NDArray[Any], value: NDArray[np.uint32], time: Ints, hashes: Hashes
) -> None:
    for row in range(len(hashes)):
        hashes[row] = pair_hash(np.int64(user[row]), np.int64(item[row])) + u64(value[row])
    for row in range(len(time)):
        hashes[row] += u64(time[row] // 10**9) << u64(32)
    for row in range(len(hashes)):
        hashes[row] = mix(hashes[row] + u64(1))


@kernel
def _of_interest(hashes: Hashes, ceiling: np.uint64, may_be_known: Mask) -> tuple[Ints, Ints]:
    """The rows that may be witnesses of this file, and those that may be another's."""
    low, met = np.empty(len(hashes), np.int64), np.empty(len(hashes), np.int64)
    lows = mets = u64(0)
    for row in range(len(hashes)):
        low[lows] = met[mets] = row
        lows += u64(hashes[row] <= ceiling)
        mets += u64(may_be_known[hashes[row] % u64(FILTER_SIZE)])
    return low[:lows], met[:mets]
