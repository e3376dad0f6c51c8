"""Fingerprints of a file's rows, which outlive its bytes when it is compacted or converted."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

WITNESSES = 16
RUN = 4  # so many rows in one order hardly ever recur by chance, though single rows may
FEW_ROWS = 10  # so few may begin another file by chance
SOME_RUNS, MOST_RUNS = 3, 0.75  # of a file's, found in another: a number, and a share
NEARLY_ALL = 14 / WITNESSES  # found just as often, which even a log of few distinct rows won't be
SEGMENTS = "segments"  # the clock of rows that have no times, and are stamped with their segments


def often_recur(rows: Counter[int]) -> bool:
    return rows.total() > 1.2 * len(rows)


@dataclass(frozen=True)
class Fingerprint:
    count: int = 0
    total: int = 0  # of the rows' hashes: those of a file's parts add up to it, in any order
    opening: list[int] = field(default_factory=list)  # the hashes of the first RUN rows
    opening_pairs: list[int] = field(default_factory=list)  # and of their pairs alone
    # The lowest hashes of rows. Each has that of the run which it first ends, or 0 near the top,
    # and the number of times that it occurs.
    witnesses: list[list[int]] = field(default_factory=list)
    # If the rows have times or segments: their kind, and each witness's lowest hash with those.
    clock: str = ""
    stamps: list[int] = field(default_factory=list)
    echoes: int = 0  # rows that equal the one before, as most do if repeats are sorted

    @cached_property
    def rows(self) -> Counter[int]:
        return Counter({row: times for row, _, times in self.witnesses})

    @cached_property
    def runs(self) -> set[int]:
        return {run for _, run, _ in self.witnesses if run}

    @property
    def has_times(self) -> bool:
        return self.clock not in ("", SEGMENTS)

    @property
    def recur(self) -> bool:
        return often_recur(self.rows)

    @property
    def is_varied(self) -> bool:
        """Whether its rows are of so many kinds that their runs do not recur by chance."""
        if 2 * self.echoes > self.count and not self.has_times:
            return False
        repeats = self.rows.total() / max(len(self.rows), 1)
        return not self.recur or 100 * repeats < (self.count / repeats) ** (RUN - 1)

    def __add__(self, later: Self) -> "Fingerprint":
        if not (self.count and later.count):
            return self if self.count else later
        runs = {row: run for row, run, _ in [*later.witnesses, *self.witnesses]}
        times, lowest = self.rows + later.rows, sorted(runs)[:WITNESSES]
        clock = self.clock if self.clock == later.clock else ""
        stamps = [dict(zip(each.rows, each.stamps, strict=False)) for each in (self, later)]
        return Fingerprint(
            self.count + later.count,
            (self.total + later.total) % 2**64,
            [*self.opening, *later.opening][:RUN],
            [*self.opening_pairs, *later.opening_pairs][:RUN],
            [[row, runs[row], times[row]] for row in lowest],
            clock,
            [min(each[row] for each in stamps if row in each) for row in lowest if clock],
            self.echoes + later.echoes,
        )

    def share_among(self, rows: Counter[int]) -> float:
        """Of its witnesses, those that are there just as often. Chance seldom matches that."""
        return sum(rows[row] == times for row, times in self.rows.items()) / max(len(self.rows), 1)

    def is_at_other_times(self, clock: str, rows: Counter[int], stamps: set[int]) -> bool:
        """Whether those of its witnesses that are among these rows have only happened again."""
        if not clock or clock != self.clock:
            return False
        return 2 * len(stamps.intersection(self.stamps)) < len(self.rows.keys() & rows.keys())

    def is_repeated_by(self, other: Self) -> bool:
        return self.is_at_other_times(other.clock, other.rows, set(other.stamps))

    def shares_runs(self, rows: Counter[int], runs: set[int]) -> bool:
        """Rows that come again by habit seldom come after the same three rows."""
        found = sum(row in rows for row, run, _ in self.witnesses if run)
        return self.is_varied and len(self.runs & runs) >= max(SOME_RUNS, MOST_RUNS * found)

    def witnesses_within(self, whole: Self) -> int:
        """How many they share, if these rows can all be among those of `whole`, and else none."""
        ceiling = max(whole.rows) if len(whole.rows) == WITNESSES else 2**64
        comparable = [row for row in self.rows if row <= ceiling]
        fits = all(whole.rows[row] >= self.rows[row] for row in comparable)
        return len(comparable) if fits else 0
