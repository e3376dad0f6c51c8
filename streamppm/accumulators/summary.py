"""All that one pass keeps of a log."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from streamppm.accumulators.moments import IdMoments, Moments, PairSample
from streamppm.errors import InputError
from streamppm.options import COMBINING

MOST_REPEATS = 0.01


@dataclass(frozen=True)
class Statistics:
    cells: Moments
    users: IdMoments
    items: IdMoments
    pairs: PairSample  # empty once repeats are combined


@dataclass(frozen=True, repr=False)
class Summary:
    """The statistics of a log. Add two with `+`, and pass one to `estimate`.

    A summary is immutable. Its attributes are not part of the public interface.
    """

    statistics: Statistics
    rows: int
    repeats: str = "check"
    counted: bool = False
    max_users: int | None = None
    shape: tuple[int, int] = (0, 0)  # as far as the files declare one
    columns: Mapping[str, str] = field(default_factory=dict)
    irregular: Mapping[str, int] = field(default_factory=dict)  # "empty", "bad", "rounded"

    @property
    def skipped_rows(self) -> int:
        return self.irregular.get("empty", 0) + self.irregular.get("bad", 0)

    @property
    def repeat_share(self) -> float:
        if self.repeats in COMBINING:
            return (self.rows - self.statistics.cells.n) / max(self.rows, 1)
        return self.statistics.pairs.repeat_share(self.rows)

    def check_repeats(self, place: str) -> None:
        if self.repeats == "check" and self.repeat_share > MOST_REPEATS:
            about = "" if self.statistics.pairs.is_exact else "about "
            raise InputError(
                f"{place}: {about}{self.repeat_share:.1%} of the rows repeat an earlier (user, "
                "item) pair, and K̂ depends on what that means. Give --repeats sum, mean or last to "
                "combine them, or --repeats keep to take each row as a cell of its own."
            )

    def __add__(self, other: Summary) -> Summary:
        if not isinstance(other, Summary):
            return NotImplemented
        if self.repeats in COMBINING or other.repeats in COMBINING:
            raise InputError(
                "A summary of combined repeats no longer has its cells, so it cannot be added. "
                "Use streamppm.update and streamppm.merge, whose states keep them."
            )
        if self.counted != other.counted:
            raise InputError("One summary counts rows and the other has values. Make them alike.")
        from streamppm.accumulators.accumulator import merge

        limits = [each.max_users for each in (self, other) if each.max_users is not None]
        limit = min(limits, default=None)
        total = self.followed_by(other, merge([self.statistics, other.statistics], limit), limit)
        total.check_repeats("The sum of the summaries")
        return total

    def __radd__(self, other: int) -> Summary:
        """So that `sum` can start from 0."""
        return self if other == 0 else NotImplemented

    def followed_by(self, other: Summary, statistics: Statistics, max_users: int | None) -> Summary:
        """The summary of both logs, given their joint statistics."""
        return Summary(
            statistics,
            self.rows + other.rows,
            "keep" if "keep" in (self.repeats, other.repeats) else self.repeats,
            self.counted,
            max_users,
            (max(self.shape[0], other.shape[0]), max(self.shape[1], other.shape[1])),
            self.columns,
            {
                kind: self.irregular.get(kind, 0) + other.irregular.get(kind, 0)
                for kind in (*self.irregular, *other.irregular)
            },
        )

    def __repr__(self) -> str:
        users, items = self.statistics.users.distinct, self.statistics.items.distinct
        return f"<Summary of {self.rows:,} rows: {users:,} users x {items:,} items>"
