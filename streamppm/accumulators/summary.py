"""All that one pass keeps of a log."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from streamppm.accumulators.missing import check_not_held, widened
from streamppm.accumulators.pairs import PairSample
from streamppm.accumulators.panel import Panel
from streamppm.accumulators.populations import WHOLE, Populations, merged, within_budget
from streamppm.accumulators.reserve import Reserve
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.statistics import Statistics
from streamppm.accumulators.strays import doubtful_leap
from streamppm.accumulators.timeline import NOT_KEPT
from streamppm.accumulators.timelines import with_timelines
from streamppm.conditions import both, is_named
from streamppm.errors import InputError, RunWarning, UsageError
from streamppm.options import Assumptions, Options, ScanOptions
from streamppm_connectors.cells import segment_key
from streamppm_connectors.options import Reading, flag
from streamppm_connectors.reading import larger_shape
from streamppm_connectors.row_counts import UNDATED, RowCounts, day_of

MOST_REPEATS = 0.01
LEAST_HASH = 2**44  # a whole number is its own key, and a hash is hardly ever smaller


@dataclass(frozen=True, repr=False)
class Summary:
    """The statistics of a log. Add two with `+`, and pass one to `estimate`.

    A summary is immutable. Its attributes are not part of the public interface.
    """

    statistics: Statistics
    rows: int
    scope: Scope
    assumptions: Assumptions = field(default_factory=Assumptions)
    reading: Reading = field(default_factory=Reading)
    shape: tuple[int, int] = (0, 0)  # as far as the files declare one
    # These three are as in `ReadResult`.
    skipped: Counter[str] = field(default_factory=Counter)
    ambiguities: Counter[str] = field(default_factory=Counter)
    counts: RowCounts = field(default_factory=RowCounts)
    of_segments: Populations = field(default_factory=dict)
    rows_by_day: Counter[int] = field(default_factory=Counter)  # under a window, and before it too
    believed_since: int = UNDATED  # the day to which --last-day last let the window leap
    about_files: Sequence[RunWarning] = ()  # such as that two hold the same rows
    # The defaults that a state has settled on: under "", and under "=" and a segment's name.
    default_tasks: Mapping[str, str] = field(default_factory=dict)
    names: Mapping[tuple[str, int], str] = field(default_factory=dict)  # of a few, by role and key

    @property
    def default_task(self) -> str | None:
        return self.default_tasks.get("")

    def name_of(self, role: str, key: int) -> str | None:
        return self.names.get((role, key), str(key) if abs(key) < LEAST_HASH else None)

    @property
    def populations(self) -> Populations:
        return {WHOLE: self.statistics, **self.of_segments}

    def with_populations(self, populations: Populations) -> Summary:
        segments: Populations = {key: each for key, each in populations.items() if key is not WHOLE}
        return replace(self, statistics=populations[WHOLE], of_segments=segments)

    def segments(self) -> dict[str, Summary]:
        """The largest first. Each is what a run with the matching --where would have kept."""
        if not self.scope.by:
            return {}
        scope, found = self.scope.without_segments(), {}
        for name, counts in sorted(self.counts.by_segment().items()):
            where = both(scope.where, is_named(self.scope.columns["by"], name))
            found[name] = replace(
                self,
                statistics=self.of_segments[segment_key(name)],
                rows=counts.used,
                scope=replace(scope, where=where),
                counts=counts,
                of_segments={},
                default_tasks={"": task} if (task := self.default_tasks.get(f"={name}")) else {},
                about_files=(),
            )
        return dict(sorted(found.items(), key=lambda each: -each[1].rows))

    @property
    def days(self) -> range:
        """Those of its window."""
        return self.counts.window(self.scope.days or 0)

    def believed(self, spans: Mapping[str, range]) -> Summary:
        """Refuses a window that strays would move. `spans` are the days of its newest inputs."""
        width = self.scope.days or 0
        if not (leap := doubtful_leap(self.rows_by_day, spans, width, self.believed_since)):
            return self
        if not self.reading.last_day or day_of(self.reading.last_day) < self.days[-1]:
            first, *more = (name for name, days in spans.items() if days[-1] > leap.last_trusted)
            raise leap.refusal(f"{first} and {len(more)} more" if more else first, self.days[-1])
        return replace(self, believed_since=self.days[-1])

    @property
    def all_skipped(self) -> Counter[str]:
        return self.skipped + self.counts.skipped

    @property
    def pairs(self) -> PairSample:
        return self.statistics.pairs.trimmed()

    @property
    def skipped_rows(self) -> int:
        return self.all_skipped.total()

    @property
    def repeat_share(self) -> float:
        if self.scope.combines:
            return (self.rows - self.statistics.moments.n) / max(self.rows, 1)
        return self.pairs.repeat_share(self.rows)

    def check_repeats(self, place: str) -> None:
        if self.scope.repeats == "check" and self.repeat_share > MOST_REPEATS:
            about = "" if self.pairs.is_exact else "about "
            raise InputError(
                f"{place}: {about}{self.repeat_share:.1%} of the rows repeat an earlier (user, "
                "item) pair, and K̂ depends on what that means. Give --repeats sum, mean or last to "
                "combine their values, --count to count the rows and read no value, or --repeats "
                "keep to take each row as a cell of its own."
            )

    def under(self, given: Options, place: str) -> Summary:
        """With the options of a later call, which may overrule all but its scope."""
        scope = self.scope.confirmed_by(given.scan, place)
        check_last_day(scope, given.reading)
        kept = widened(self.reading, bool(self.skipped_rows), given.reading.missing)
        check_not_held(self.statistics, self.reading, kept, place)
        return replace(
            self if scope.spectrum else self.without_spectrum(),
            scope=scope,
            assumptions=replace(self.assumptions, **given.assumptions.given()),
            reading=kept.overruled_by(replace(given.reading, missing=None)),
        )

    def without_spectrum(self) -> Summary:
        scope = replace(self.scope, spectrum=False)
        none = {"panel": Panel.empty(scope), "reserve": Reserve.empty(scope)}
        populations: Populations
        populations = {key: each.having(**none) for key, each in self.populations.items()}
        populations = with_timelines(populations, {WHOLE: NOT_KEPT})
        return replace(self.with_populations(populations), scope=scope)

    def followed_by(self, other: Summary, place: str) -> Summary:
        """The summary of both logs, but for the statistics, which stay its own."""
        theirs = widened(other.reading, bool(other.skipped_rows), self.reading.missing)
        joined = replace(
            self,
            reading=widened(self.reading, bool(self.skipped_rows), theirs.missing),
            rows=self.rows + other.rows,
            scope=self.scope.joined_with(other.scope, place),
            shape=larger_shape(self.shape, other.shape),
            skipped=self.skipped + other.skipped,
            ambiguities=self.ambiguities + other.ambiguities,
            rows_by_day=self.rows_by_day + other.rows_by_day,
            believed_since=max(self.believed_since, other.believed_since),
            about_files=[*self.about_files, *other.about_files],
            names={**self.names, **other.names},
        )
        return joined.counted_with(other.counts, place)

    def counted_with(self, more: RowCounts, place: str) -> Summary:
        """Only the rows within the window count."""
        counts = self.counts.joined(more, self.scope.days, place)
        rows = counts.used if self.scope.window else self.rows
        return replace(self, counts=counts, rows=rows)

    def within(self, window: str | None, place: str) -> Summary:
        """With the counts of a narrower window. The statistics stay as they are."""
        narrowed = replace(self, scope=replace(self.scope, window=window))
        return narrowed.counted_with(RowCounts(), place)

    def sampled(self, max_users: int | None) -> Summary:
        """As if it had been made with this limit, which must be no higher than its own."""
        if max_users == self.scope.max_users:
            return self
        scope = replace(self.scope, max_users=max_users)
        empty = Statistics.empty(scope)
        populations = {key: empty.merge(each) for key, each in self.populations.items()}
        return replace(self.with_populations(populations), scope=scope)

    def __add__(self, other: Summary) -> Summary:
        if not isinstance(other, Summary):
            return NotImplemented
        if self.scope.combines or other.scope.combines:
            raise InputError(
                "A summary of combined repeats no longer has its cells, so it cannot be added. "
                "Use streamppm.update and streamppm.merge, whose states keep them."
            )
        if self.scope.window or other.scope.window:
            raise InputError(
                "A summary of a window no longer has its days, so it cannot be added. Use "
                "streamppm.update and streamppm.merge, whose states keep them."
            )
        limit = min(filter(None, (self.scope.max_users, other.scope.max_users)), default=None)
        ours, theirs = self.sampled(limit), other.sampled(limit)
        total = ours.followed_by(theirs, "The summaries")
        for each in (ours, theirs):
            check_not_held(each.statistics, each.reading, total.reading, "One of the summaries")
        total = total.with_populations(within_budget(merged(ours.populations, theirs.populations)))
        total.check_repeats("The sum of the summaries")
        return replace(total, assumptions=_of_both(self.assumptions, other.assumptions))

    def __radd__(self, other: int) -> Summary:
        """So that `sum` can start from 0."""
        return self if other == 0 else NotImplemented

    def __repr__(self) -> str:
        users, items = self.statistics.users.distinct, self.statistics.items.distinct
        return f"<Summary of {self.rows:,} rows: {users:,} users x {items:,} items>"


def check_last_day(scope: ScanOptions, reading: Reading) -> None:
    if reading.last_day and not scope.window:
        raise UsageError("--last-day belongs to --window. Without one, choose rows with --where.")


def _of_both(first: Assumptions, second: Assumptions) -> Assumptions:
    ours, theirs = first.given(), second.given()
    if first.shape and second.shape:
        ours["shape"] = theirs["shape"] = larger_shape(first.shape, second.shape)
    for name in (name for name in ours.keys() & theirs.keys() if ours[name] != theirs[name]):
        raise InputError(f"The summaries differ in {flag(name)}. Give it to estimate instead.")
    return Assumptions(**ours | theirs)
