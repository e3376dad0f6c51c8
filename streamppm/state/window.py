"""A windowed state keeps each day's statistics, or its cells, in files that leave with the day."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from streamppm.accumulators.moments import Moments
from streamppm.accumulators.populations import WHOLE, Populations, merged, within_budget
from streamppm.accumulators.statistic import Statistic
from streamppm.accumulators.statistics import Statistics
from streamppm.accumulators.timelines import Timelines, joined_timelines, with_timelines
from streamppm.engine.cell_files import CellStore
from streamppm.engine.combine import Combining, combine
from streamppm.engine.days import days_in
from streamppm.engine.routes import Combined, Direct, Windowed
from streamppm.engine.sinks import Sink
from streamppm.engine.spill import Spill
from streamppm.errors import RunWarning
from streamppm.phrases import counted
from streamppm.state.erasing import Eraser
from streamppm.state.files import Files, cells_in, settled, shared
from streamppm.state.holders import Holder, Others
from streamppm.state.journal import Journal, joined_journals
from streamppm.state.manifest import State
from streamppm.state.statistics_files import (
    Record,
    load_segments,
    load_statistics,
    load_timelines,
    load_whole,
    save_statistics,
    save_timelines,
    side_by_side,
)
from streamppm_connectors.row_counts import date_of

# Taking a day out of a total leaves rounding behind: about 1e-16 of the squares that have passed
# through it, which is its wear. The days are merged afresh before that is 1e-12 of the window's M2.
MOST_WEAR = 1e4
DAYS_AT_ONCE, CELLS_AT_ONCE = 8, 1 << 24  # merged, which bounds memory
DAY_RANGE_SCALE = 1 / 8  # a day's row groups are small, since all days' are combined together
Stored = Sequence[tuple[str, Record]]  # of one day, each with its folder


class WindowHolder(Holder):
    def joined(self, state: State, others: Others, *new: Windowed) -> State:
        window, states = state.summary.days, {self.folder: state, **others}
        days = {day: record for day, record in state.days.items() if day in window}
        expired = [record for day, record in state.days.items() if day not in window]
        offered = [
            *(days_in(route.rows.spill) for route in new),
            *(s.days for s in others.values()),
        ]
        arriving = sorted({day for some in offered for day in some if day in window})
        is_mostly_new, added = len(arriving) + len(expired) > len(days), []
        for day in arriving:
            routes = [route.onward(range(day, day + 1)) for route in new]
            stored = [(at, each.days[day]) for at, each in states.items() if day in each.days]
            days[day] = self._day(stored, *routes)
            added += [] if is_mostly_new else routes
        state = replace(state, days=days)
        return self.totalled(state) if is_mostly_new else self._moved(state, added, expired)

    def erased(self, state: State, eraser: Eraser) -> State:
        days = {day: self._erased_day(day, record, eraser) for day, record in state.days.items()}
        state = replace(state, days={day: record for day, record in days.items() if record})
        return self.totalled(eraser.recounted(state))

    def totalled(self, state: State, sinks: Sequence[Sink] = ()) -> State:
        window = state.summary.days
        records = [state.days[day] for day in sorted(state.days) if day in window]
        return replace(state.with_populations(self._total(records, sinks)), wear=0.0)

    def _moved(self, state: State, added: list[Any], expired: list[Record]) -> State:
        """There may be a quicker way to the total than from all the days."""
        return self.totalled(state)

    @abstractmethod
    def _day(self, stored: Stored, *new: Any) -> Record: ...

    @abstractmethod
    def _erased_day(self, day: int, record: Record, eraser: Eraser) -> Record | None: ...

    @abstractmethod
    def _total(self, records: list[Record], sinks: Sequence[Sink]) -> Populations: ...


class DailyCells(WindowHolder):
    def _day(self, stored: Stored, *new: Combined) -> Record:
        sources: list[CellStore | Spill] = [cells_in(at, record["cells"]) for at, record in stored]
        sources += [route.rows.spill for route in new]
        job = Combining(self.scope, sources, None, shared(self.folder), DAY_RANGE_SCALE)
        files = settled(self.folder, combine(job, self.work, accumulates=False)[1])
        held = (load_timelines(at, record) for at, record in stored)
        timelines = joined_timelines(*held, *(route.times.timelines for route in new))
        journals = [(at, Journal(**record["journal"])) for at, record in stored]
        return self._record(
            files, timelines, joined_journals(self.folder, self.work, journals, new)
        )

    def _erased_day(self, day: int, record: Record, eraser: Eraser) -> Record | None:
        files = eraser.cells(record["cells"], day)
        if not any(file["cells"] for file in files):
            return None
        timelines = eraser.timelines(load_timelines(self.folder, record))
        return self._record(files, timelines, eraser.journal(Journal(**record["journal"]), day))

    def _record(self, cells: Files, timelines: Timelines, journal: Journal) -> Record:
        return {"cells": cells, "journal": vars(journal), **save_timelines(self.folder, timelines)}

    def _total(self, records: list[Record], sinks: Sequence[Sink]) -> Populations:
        stores = [cells_in(self.folder, record["cells"]) for record in records]
        job = Combining(self.scope, stores, range_scale=max(len(stores) * DAY_RANGE_SCALE, 1))
        timelines: Timelines = {}
        for some in _few_at_a_time(records):
            loaded = (load_timelines(self.folder, day) for day in some)
            timelines = joined_timelines(timelines, *loaded)
        return with_timelines(combine(job, self.work, sinks)[0], timelines)


class DailyStatistics(WindowHolder):
    def _day(self, stored: Stored, *new: Direct) -> Record:
        parts = [load_statistics(at, record, self.scope) for at, record in stored]
        parts += map(Direct.finish, new)
        return save_statistics(self.folder, within_budget(merged(*parts)))

    def _erased_day(self, day: int, record: Record, eraser: Eraser) -> Record | None:
        old = load_statistics(self.folder, record, self.scope)
        rest = eraser.statistics(old, day)
        if all(rest.get(key) is each for key, each in old.items()):
            return record
        return save_statistics(self.folder, rest) if rest[WHOLE].moments.n else None

    def _total(self, records: list[Record], sinks: Sequence[Sink]) -> Populations:
        whole = Statistics.empty(self.scope).each(lambda *each: self._merged(records, *each))
        return {WHOLE: whole, **self._merged_segments(records)}

    def _moved(self, state: State, added: list[Direct], expired: list[Record]) -> State:
        """Adds and subtracts days, where a statistic can and rounding allows it."""
        old, records = state.summary.statistics, [*state.days.values()]
        arrived = [route.finish()[WHOLE] for route in added]
        moments = self._merged(records, "moments", Moments())
        assert isinstance(moments, Moments)
        passed, wear = old.moments.merge(*(each.moments for each in arrived)), state.wear
        if expired and passed.minimum < passed.maximum:
            wear += passed.n * passed.mean**2 + passed.m2
        is_worn = wear > MOST_WEAR * moments.m2

        def total(name: str) -> Statistic:
            empty = vars(Statistics.empty(self.scope))[name]
            removed = [load_whole(self.folder, record, name, empty) for record in expired]
            ours, new = vars(old)[name], [vars(each)[name] for each in arrived]
            moved: Statistic | None = None if is_worn else ours.moved(new, removed)
            if moved is None and not expired:
                moved = ours.merge(*new)
            return self._merged(records, name, empty) if moved is None else moved

        whole = Statistics(**side_by_side(total, vars(old)))
        state = state.with_populations({WHOLE: whole, **self._merged_segments(records)})
        return replace(state, wear=0.0 if is_worn and expired else wear)

    def _merged(self, records: list[Record], name: str, empty: Statistic) -> Statistic:
        total = empty
        for some in _few_at_a_time(records):
            total = total.merge(*(load_whole(self.folder, day, name, empty) for day in some))
        return total

    def _merged_segments(self, records: list[Record]) -> Populations:
        total: Populations = {}
        empty = Statistics.empty(self.scope)
        for some in _few_at_a_time(records):
            loaded = (load_segments(self.folder, day, empty) for day in some)
            total = within_budget(merged(total, *loaded))
        return total


def _few_at_a_time(records: list[Record]) -> list[list[Record]]:
    busiest = max((day["moments"]["n"] for day in records if "moments" in day), default=0)
    days = min(CELLS_AT_ONCE // (busiest + 1) + 1, DAYS_AT_ONCE)
    return [records[at : at + days] for at in range(0, len(records), days)]


def late_warnings(rows: int, state: State) -> Iterator[RunWarning]:
    if rows:
        first = f"{date_of(state.summary.days.start)}, the window's first day"
        yield RunWarning("late_rows", f"Left out {counted(rows, 'row')} from before {first}.")
