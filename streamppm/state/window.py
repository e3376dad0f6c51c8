"""A windowed state keeps each day's statistics, or its cells, in files that leave with the day."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from streamppm.accumulators.moments import Moments
from streamppm.accumulators.populations import WHOLE, Populations, merged, within_budget
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.statistic import Statistic
from streamppm.accumulators.statistics import Statistics
from streamppm.accumulators.summary import Summary
from streamppm.engine.days import DayRows
from streamppm.engine.runner import Runner
from streamppm.engine.scan import open_workspace
from streamppm.engine.scratch import SharedFolder
from streamppm.engine.sinks import levels_of, populations_in, sink_for
from streamppm.engine.spill import Spill, SpillSink, extras_for
from streamppm.errors import InputError, RunWarning, damaged
from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.results import Estimate
from streamppm.options import Options, Resources
from streamppm.state.cells import StoredCells, recombine, with_panel
from streamppm.state.manifest import State
from streamppm.state.statistics_files import (
    Record,
    load_segments,
    load_statistics,
    load_whole,
    save_statistics,
    side_by_side,
)
from streamppm_connectors.row_counts import RowCounts, date_of

# Taking a day out of a total leaves rounding behind: about 1e-16 of the squares that have passed
# through it, which is its wear. The days are merged afresh before that is 1e-12 of the window's M2.
MOST_WEAR = 1e4
DAYS_AT_ONCE = 8  # merged, which bounds memory
DAY_RANGE_SCALE = 1 / 8  # a day's row groups are small, since all days' are combined together


def with_days(folder: str, state: State, rows: DayRows, runner: Runner) -> State:
    """With these rows added and the expired days gone. Its counts already say so."""
    scope, window = state.summary.scope, state.summary.days
    days = {day: record for day, record in state.days.items() if day in window}
    expired = [record for day, record in state.days.items() if day not in window]
    new_days = sorted(rows.days.intersection(window))
    is_mostly_new = len(new_days) + len(expired) > len(days)
    added: list[Statistics] = []
    for day in new_days:
        earlier = [(folder, days[day])] if day in days else []
        if scope.combines:
            rows.feed([day], runner, [sink := SpillSink(rows.scratch, extras_for(scope))])
            days[day] = _day_of_cells(folder, scope, earlier, runner, rows.scratch, sink.spill)
        else:
            rows.feed([day], runner, sinks := [sink_for(level) for level in levels_of(scope)])
            days[day] = _day_of_statistics(folder, scope, earlier, populations_in(sinks))
            added += [] if is_mostly_new else [sinks[0].populations[WHOLE]]
    state = replace(state, days=days)
    if scope.combines or is_mostly_new:
        return totalled(folder, state, runner, rows.scratch)
    return _moved(folder, state, added, expired)


def _day_of_cells(
    folder: str,
    scope: Scope,
    parts: Sequence[tuple[str, Record]],
    runner: Runner,
    scratch: SharedFolder,
    *new: Spill,
) -> Record:
    sources: list[StoredCells | Spill] = [StoredCells(at, record["cells"]) for at, record in parts]
    _, files = recombine(
        scope, [*sources, *new], runner, scratch,
        output=folder, accumulates=False, range_scale=DAY_RANGE_SCALE,
    )  # fmt: skip
    return {"cells": files}


def _day_of_statistics(
    folder: str, scope: Scope, parts: Sequence[tuple[str, Record]], *new: Populations
) -> Record:
    loaded = []
    for place, record in parts:
        with _reading(place):
            loaded.append(load_statistics(place, record, scope))
    return save_statistics(folder, within_budget(merged(*loaded, *new)))


def with_days_of(
    folder: str, state: State, others: Mapping[str, State], runner: Runner, scratch: SharedFolder
) -> State:
    """With the days of other states, by their folders. Its counts already say so."""
    scope, days = state.summary.scope, {}
    for day in state.summary.days:
        parts = [(place, other.days[day]) for place, other in others.items() if day in other.days]
        if parts and scope.combines:
            days[day] = _day_of_cells(folder, scope, parts, runner, scratch)
        elif parts:
            days[day] = _day_of_statistics(folder, scope, parts)
    return totalled(folder, replace(state, days=days), runner, scratch)


def totalled(folder: str, state: State, runner: Runner, scratch: SharedFolder) -> State:
    """With the statistics of its days, gathered afresh."""
    scope, window = state.summary.scope, state.summary.days
    records = [state.days[day] for day in sorted(state.days) if day in window]
    if scope.combines:
        stored = [StoredCells(folder, record["cells"]) for record in records]
        scale = max(len(stored) * DAY_RANGE_SCALE, 1)
        populations, _ = recombine(scope, stored, runner, scratch, range_scale=scale)
    else:
        whole = Statistics.empty(scope).each(lambda *each: _merged_days(folder, records, *each))
        populations = {WHOLE: whole, **_merged_segments(folder, records, scope)}
    return replace(state.with_populations(populations), wear=0.0)


def _moved(folder: str, state: State, added: list[Statistics], expired: list[Record]) -> State:
    """Adds and subtracts days, where a statistic can and rounding allows it."""
    scope, old, records = state.summary.scope, state.summary.statistics, [*state.days.values()]
    moments = _merged_days(folder, records, "moments", Moments())
    assert isinstance(moments, Moments)
    passed = old.moments.merge(*(each.moments for each in added))
    wear = state.wear
    if expired and passed.minimum < passed.maximum:
        wear += passed.n * passed.mean**2 + passed.m2
    is_worn = wear > MOST_WEAR * moments.m2

    def total(name: str) -> Statistic:
        empty = vars(Statistics.empty(scope))[name]
        with _reading(folder):
            removed = [load_whole(folder, record, name, empty) for record in expired]
        ours, new = vars(old)[name], [vars(each)[name] for each in added]
        moved: Statistic | None = None if is_worn else ours.moved(new, removed)
        if moved is None and not expired:
            moved = ours.merge(*new)
        return _merged_days(folder, records, name, empty) if moved is None else moved

    whole = Statistics(**side_by_side(total, vars(old)))
    state = state.with_populations({WHOLE: whole, **_merged_segments(folder, records, scope)})
    return replace(state, wear=0.0 if is_worn and expired else wear)


def _merged_days(folder: str, records: Sequence[Record], name: str, total: Statistic) -> Statistic:
    empty = total
    with _reading(folder):
        for start in range(0, len(records), DAYS_AT_ONCE):
            some = records[start : start + DAYS_AT_ONCE]
            total = total.merge(*(load_whole(folder, record, name, empty) for record in some))
    return total


def _merged_segments(folder: str, records: Sequence[Record], scope: Scope) -> Populations:
    total: Populations = {}
    with _reading(folder):
        for start in range(0, len(records), DAYS_AT_ONCE):
            some = (load_segments(folder, each, scope) for each in records[start:][:DAYS_AT_ONCE])
            total = within_budget(merged(total, *some))
    return total


@contextmanager
def _reading(folder: str) -> Iterator[None]:
    """A reader has no lock, and tries again at this error if an update has removed the day."""
    try:
        yield
    except FileNotFoundError as error:
        raise damaged(folder, f"{Path(error.filename).name} is missing") from None


def without_narrower(given: Options, summary: Summary) -> Options:
    """A narrower window does not contradict a state's: `narrowed` can give it."""
    is_narrower = (given.scan.days or 0) < (summary.scope.days or 0)
    return given._replace(scan=replace(given.scan, window=None)) if is_narrower else given


def reopened(folder: str, state: State, given: Options) -> State:
    """Under the options of a later call, but with its own window."""
    summary = state.summary.under(without_narrower(given, state.summary), folder)
    return with_panel(folder, replace(state, summary=summary), given.resources)


def reopened_to_write(folder: str, state: State, given: Options) -> State:
    if state.summary.statistics.panel.limit and not given.scan.spectrum:
        raise InputError(
            f"{folder} keeps a panel of users, which --no-spectrum would lose for good. Leave the "
            "option out, or build a new state with it."
        )
    return reopened(folder, state, given)


def narrowed(folder: str, state: State, window: str | None, resources: Resources) -> Summary:
    summary = state.summary
    if window in (None, summary.scope.window):
        return summary
    summary = replace(summary, scope=replace(summary.scope, window=window))
    state = replace(state, summary=summary.counted_with(RowCounts(), folder))
    with open_workspace(summary.scope, resources) as workspace:
        return totalled(folder, state, *workspace).summary


def answer_for(given: Options, folder: str, state: State, estimate: Estimate) -> Estimate:
    """That of a narrower window, if one was asked for. History and `change` keep to the state's."""
    summary = narrowed(folder, state, given.scan.window, given.resources)
    if summary is state.summary:
        return estimate
    return replace(estimate_from(summary, given.resources.threads), change=estimate.change)


def late_warning(rows: int, state: State) -> RunWarning:
    first = date_of(state.summary.days.start)
    message = (
        f"Left out {rows:,} row{'s' * (rows > 1)} from before {first}, the window's first day."
    )
    return RunWarning("late_rows", message)
