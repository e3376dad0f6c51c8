"""Adds what is new in a log to a state."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from streamppm.accumulators.populations import merged, within_budget
from streamppm.engine.scan import checked, summary_of, with_times_checked
from streamppm.engine.scratch import remove_abandoned_scratch
from streamppm.errors import RunWarning, StateError
from streamppm.estimators.drift import with_change
from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.results import Change, Estimate
from streamppm.options import Options, UpdateOptions
from streamppm.state.cells import with_cells
from streamppm.state.folder import find_log
from streamppm.state.forgotten import forgotten_warning
from streamppm.state.intake import Intake, NewRows, take_in
from streamppm.state.manifest import FORMAT_2_READINGS, State
from streamppm.state.statistics_files import save_statistics
from streamppm.state.store import manifest_bytes, write_state, writing
from streamppm.state.window import answer_for, late_warning, reopened_to_write, with_days
from streamppm_connectors.row_counts import RowCounts


def update_state(
    folder: str, given: Any, own: UpdateOptions, asked: Options
) -> tuple[State, Estimate]:
    listed_at = _manifest_if_any(folder)
    source = find_log(given)  # so that a mistyped path leaves no folder behind
    remove_abandoned_scratch(asked.resources.temp_dir)  # even if there is nothing to read
    with writing(folder) as saved, ExitStack() as stack:
        options, old = asked, saved and reopened_to_write(folder, saved, asked)
        if old:
            options = asked._replace(scan=old.summary.scope, reading=old.summary.reading)
        # While this waited for the lock, another writer may have read further than the listing.
        are_files = all(part.stored_in and not part.stays_local for part in source.parts)
        if are_files and _manifest_if_any(folder) != listed_at:
            source = find_log(given)
        intake = take_in(source, old, own, options, stack)
        new, added = _extended(folder, old, intake, own, options)
        checked(new.summary, source.name)

        # The disk works while the estimate is made.
        saver, populations = stack.enter_context(ThreadPoolExecutor(1)), new.summary.populations
        saving = saver.submit(save_statistics, folder, populations) if added else None
        estimate, baselines = with_change(
            estimate_from(new.summary, asked.resources.threads),
            Change(added, intake.read, intake.skipped),
            _by_segment(new, intake),
            new.baselines,
        )
        if added:
            history = new.history.with_entry(estimate, "update")
            new = replace(new, baselines=baselines, history=history)
        answer = answer_for(asked, folder, new, estimate)
        if added or new.inputs.changed() or _bookkeeping(new) != (saved and _bookkeeping(saved)):
            write_state(folder, new, saving.result() if saving else None)
    warnings = [*intake.warnings, *_about_rows(new, intake.rows, added)]
    return new, replace(answer, warnings=[*warnings, *answer.warnings])


def _manifest_if_any(folder: str) -> bytes | None:
    with suppress(StateError):
        return manifest_bytes(folder)
    return None


def _bookkeeping(state: State) -> list[Any]:
    summary, scope = state.summary, state.summary.scope
    counts = (summary.skipped, summary.ambiguities, summary.counts, state.tables, state.batch_ids)
    return [scope.repeats, scope.spectrum, summary.statistics.panel.limit, *counts]


def _extended(
    folder: str, old: State | None, intake: Intake, own: UpdateOptions, options: Options
) -> tuple[State, int]:
    """The new state, and how many rows it has gained."""
    state, rows, added = old, intake.rows, 0
    if rows:
        summary = summary_of(rows.result, rows.scope, options, rows.log.name)
        if old is None:
            stored = rows.scope.given() | options.reading.lasting()
            state = State(stored, summary, intake.inputs)
        else:
            state = replace(old, summary=old.summary.followed_by(summary, rows.log.name))
        added = rows.result.rows
        if rows.scope.window:
            added = rows.result.counts.since(state.summary.days.start).used
            before = old.summary.days if old else None
            state = replace(state, summary=with_times_checked(state.summary, rows.result, before))
        state = _with_rows(folder, state, rows, old is None) if added else state
    assert state is not None
    is_new_id = own.batch_id not in (None, *state.batch_ids)
    batch_ids = state.batch_ids + [str(own.batch_id)] * is_new_id
    return replace(state, tables=intake.tables, batch_ids=batch_ids), added


def _by_segment(state: State, intake: Intake) -> dict[str, int]:
    """The rows added."""
    counts = (
        intake.rows.result.counts.since(state.summary.days.start) if intake.rows else RowCounts()
    )
    return {name: own.used for name, own in counts.by_segment().items()}


def _with_rows(folder: str, state: State, rows: NewRows, is_first: bool) -> State:
    if rows.by_day:
        return with_days(folder, state, rows.by_day, rows.runner)
    if rows.spill:
        return with_cells(folder, state, rows.spill, rows.runner)
    earlier = {} if is_first else state.summary.populations
    return state.with_populations(within_budget(merged(earlier, rows.populations)))


def _about_rows(state: State, rows: NewRows | None, added: int) -> Iterator[RunWarning]:
    if rows and (late := rows.result.rows - added):
        yield late_warning(late, state)
    if rows and rows.result.forgotten:
        yield forgotten_warning(rows.result.forgotten)
    for kind, how in FORMAT_2_READINGS.items():
        if rows and state.as_format_2 and kind in rows.result.ambiguities:
            yield RunWarning(
                "old_keys", f"This state was begun by a release that took {how}. It goes on so."
            )
