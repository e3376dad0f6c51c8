"""The rows that reading gave, and what else it found."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

from streamppm_connectors.census import UNDATED, Census
from streamppm_connectors.errors import BadSplit
from streamppm_connectors.formats.table import Bookmark
from streamppm_connectors.values.learned import Learned


def larger_shape(one: tuple[int, int], other: tuple[int, int]) -> tuple[int, int]:
    return max(one[0], other[0]), max(one[1], other[1])


@dataclass
class Tally:
    rows: int = 0
    counts: Counter[str] = field(default_factory=Counter)  # of "empty" and "bad" rows, and doubts
    shape: tuple[int, int] = (0, 0)
    bookmarks: dict[str, Bookmark] = field(default_factory=dict)
    with_rows: set[str] = field(default_factory=set)  # the tables that have any, used or not
    learned: dict[str, Learned] = field(default_factory=dict)
    # Rows whose segment or day is known. The skipped ones among them are not in `counts` too.
    census: Census = field(default_factory=Census)
    # Under a window: the used rows of every day, in it or not, and each table's latest day.
    rows_by_day: Counter[int] = field(default_factory=Counter)
    last_days: dict[str, int] = field(default_factory=dict)
    forgotten: int = 0  # rows that were left out for their users' sake

    def date(self, table: str, rows_by_day: Counter[int]) -> None:
        self.rows_by_day.update(rows_by_day)
        if rows_by_day:
            self.last_days[table] = max(*rows_by_day, self.last_days.get(table, UNDATED))

    def learn(self, table: str, facts: Learned) -> None:
        """Refuses the cut of a table whose pieces learned different things."""
        known = self.learned.get(table, {})
        for subject in (each for each in facts if known.get(each, facts[each]) != facts[each]):
            raise BadSplit(table, subject)
        self.learned[table] = known | facts

    def __add__(self, other: Self) -> "Tally":
        bookmarks = self.bookmarks | other.bookmarks
        for name in self.bookmarks.keys() & other.bookmarks.keys():  # two parts of one file
            lines = self.bookmarks[name].lines + other.bookmarks[name].lines
            bookmarks[name] = bookmarks[name]._replace(lines=lines)
        total = Tally(
            self.rows + other.rows,
            self.counts + other.counts,
            larger_shape(self.shape, other.shape),
            bookmarks,
            self.with_rows | other.with_rows,
            dict(self.learned),
            Census(self.census + other.census),
            self.rows_by_day + other.rows_by_day,
            dict(self.last_days),
            self.forgotten + other.forgotten,
        )
        for table, day in other.last_days.items():
            total.last_days[table] = max(day, total.last_days.get(table, day))
        for table, facts in other.learned.items():
            total.learn(table, facts)
        return total
