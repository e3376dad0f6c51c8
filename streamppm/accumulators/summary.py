"""All that one pass keeps of a log."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from streamppm.accumulators.panel import Panel
from streamppm.accumulators.statistics import Statistics
from streamppm.errors import InputError
from streamppm.options import Assumptions, Meaning, Options
from streamppm_connectors.options import Reading, flag
from streamppm_connectors.tally import larger_shape

MOST_REPEATS = 0.01


@dataclass(frozen=True, repr=False)
class Summary:
    """The statistics of a log. Add two with `+`, and pass one to `estimate`.

    A summary is immutable. Its attributes are not part of the public interface.
    """

    statistics: Statistics
    rows: int
    meaning: Meaning
    assumptions: Assumptions = field(default_factory=Assumptions)
    reading: Reading = field(default_factory=Reading)
    shape: tuple[int, int] = (0, 0)  # as far as the files declare one
    irregular: Mapping[str, int] = field(default_factory=dict)  # as in `Tally.counts`

    @property
    def skipped_rows(self) -> int:
        return self.irregular.get("empty", 0) + self.irregular.get("bad", 0)

    @property
    def repeat_share(self) -> float:
        if self.meaning.combines:
            return (self.rows - self.statistics.moments.n) / max(self.rows, 1)
        return self.statistics.pairs.repeat_share(self.rows)

    def check_repeats(self, place: str) -> None:
        if self.meaning.repeats == "check" and self.repeat_share > MOST_REPEATS:
            about = "" if self.statistics.pairs.is_exact else "about "
            raise InputError(
                f"{place}: {about}{self.repeat_share:.1%} of the rows repeat an earlier (user, "
                "item) pair, and K̂ depends on what that means. Give --repeats sum, mean or last to "
                "combine them, or --repeats keep to take each row as a cell of its own."
            )

    def under(self, given: Options, place: str) -> Summary:
        """With the options of a later call, which may overrule all but its meaning."""
        meaning = self.meaning.confirmed_by(given.meaning, place)
        return replace(
            self if meaning.spectrum else self.without_spectrum(),
            meaning=meaning,
            assumptions=replace(self.assumptions, **given.assumptions.given()),
            reading=self.reading.overruled_by(given.reading),
        )

    def without_spectrum(self) -> Summary:
        meaning = replace(self.meaning, spectrum=False)
        return replace(self.with_panel(Panel.empty(meaning)), meaning=meaning)

    def with_panel(self, panel: Panel) -> Summary:
        return replace(self, statistics=Statistics(**vars(self.statistics) | {"panel": panel}))

    def followed_by(self, other: Summary, statistics: Statistics) -> Summary:
        """The summary of both logs, given their joint statistics."""
        return replace(
            self,
            statistics=statistics,
            rows=self.rows + other.rows,
            meaning=self.meaning.joined_with(other.meaning, "The summaries"),
            shape=larger_shape(self.shape, other.shape),
            irregular=dict(Counter(self.irregular) + Counter(other.irregular)),
        )

    def sampled(self, max_users: int | None) -> Summary:
        """As if it had been made with this limit, which must be no higher than its own."""
        if max_users == self.meaning.max_users:
            return self
        meaning = replace(self.meaning, max_users=max_users)
        statistics = Statistics.empty(meaning).merge(self.statistics)
        return replace(self, meaning=meaning, statistics=statistics)

    def __add__(self, other: Summary) -> Summary:
        if not isinstance(other, Summary):
            return NotImplemented
        if self.meaning.combines or other.meaning.combines:
            raise InputError(
                "A summary of combined repeats no longer has its cells, so it cannot be added. "
                "Use streamppm.update and streamppm.merge, whose states keep them."
            )
        limit = min(filter(None, (self.meaning.max_users, other.meaning.max_users)), default=None)
        ours, theirs = self.sampled(limit), other.sampled(limit)
        total = ours.followed_by(theirs, ours.statistics.merge(theirs.statistics))
        total.check_repeats("The sum of the summaries")
        return replace(total, assumptions=_of_both(self.assumptions, other.assumptions))

    def __radd__(self, other: int) -> Summary:
        """So that `sum` can start from 0."""
        return self if other == 0 else NotImplemented

    def __repr__(self) -> str:
        users, items = self.statistics.users.distinct, self.statistics.items.distinct
        return f"<Summary of {self.rows:,} rows: {users:,} users x {items:,} items>"


def _of_both(first: Assumptions, second: Assumptions) -> Assumptions:
    ours, theirs = first.given(), second.given()
    if first.shape and second.shape:
        ours["shape"] = theirs["shape"] = larger_shape(first.shape, second.shape)
    for name in (name for name in ours.keys() & theirs.keys() if ours[name] != theirs[name]):
        raise InputError(f"The summaries differ in {flag(name)}. Give it to estimate instead.")
    return Assumptions(**ours | theirs)
