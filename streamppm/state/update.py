"""Adds what is new in a log to a state."""

import shutil
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from typing import IO, Any

from streamppm.engine.reading import read_log
from streamppm.engine.scan import checked, log_for, open_runner, summary_of
from streamppm.engine.scratch import open_scratch, using_scratch
from streamppm.engine.sinks import StatisticsSink
from streamppm.engine.spill import SpillSink
from streamppm.errors import InputError
from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.results import Estimate, Note
from streamppm.options import Options
from streamppm.state import cells
from streamppm.state.folder import find_log
from streamppm.state.ledger import Ledger
from streamppm.state.manifest import FORMAT_2_READINGS, State
from streamppm.state.store import write_state, writing
from streamppm.state.tables import unread_versions
from streamppm_connectors.errors import NoRows
from streamppm_connectors.log import Log
from streamppm_connectors.sources.files import part_of
from streamppm_connectors.sources.source import Source
from streamppm_connectors.tally import Tally


def update_state(
    folder: str, given: Any, batch_id: str | None, options: Options
) -> tuple[State, Estimate]:
    batch_id = None if batch_id is None else str(batch_id)
    source = find_log(given)  # so that a mistyped path leaves no folder behind
    threads = options.resources.threads
    with writing(folder) as saved, ExitStack() as stack:
        if old := saved and _reopened(folder, saved, options):
            options = options._replace(meaning=old.summary.meaning, reading=old.summary.reading)
            if batch_id in old.batch_ids:
                return old, estimate_from(old.summary, threads)
        # Listed again: while this waited for the lock, another writer may have read further.
        if all(part.stored_in and not part.stays_local for part in source.parts):
            source = find_log(given)
        ledger = Ledger(old.inputs if old else [])
        source, tables = unread_versions(source, old.tables if old else {})
        try:
            log = log_for(_unread(source, ledger, options.resources.temp_dir, stack), options)
        except NoRows:
            if old is None:
                raise
            new, tally = old, Tally()
        else:
            new, tally = _extended(folder, old, log, options)
        new = replace(
            new,
            summary=checked(new.summary, source.name),
            inputs=ledger.after(tally),
            tables=tables,
            batch_ids=new.batch_ids if batch_id is None else [*new.batch_ids, batch_id],
        )
        estimate = estimate_from(new.summary, threads)
        if tally.rows:
            new = new.recorded(estimate, "update")
        if saved is None or tally.rows or _bookkeeping(new) != _bookkeeping(saved):
            write_state(folder, new)
    notes = [*ledger.notes, *_old_readings(tally.counts if new.as_format_2 else ())]
    return new, replace(estimate, warnings=[*notes, *estimate.warnings])


def _old_readings(met: Collection[str]) -> list[Note]:
    return [
        Note("old_keys", f"This state was begun by a release that took {how}. It goes on so.")
        for kind, how in FORMAT_2_READINGS.items()
        if kind in met
    ]


def _reopened(folder: str, state: State, given: Options) -> State:
    if state.summary.statistics.panel.limit and not given.meaning.spectrum:
        raise InputError(
            f"{folder} keeps a panel of users, which --no-spectrum would lose for good. Leave the "
            "option out, or build a new state with it."
        )
    state = replace(state, summary=state.summary.under(given, folder))
    return cells.with_panel(folder, state, given.resources)


def _bookkeeping(state: State) -> list[Any]:
    meaning, panel = state.summary.meaning, state.summary.statistics.panel
    ledger = (state.inputs, state.tables, state.batch_ids)
    return [meaning.repeats, meaning.spectrum, panel.limit, *ledger]


def _unread(source: Source, ledger: Ledger, temp_dir: str | None, stack: ExitStack) -> Source:
    def save(pipe: IO[bytes]) -> str:
        scratch = stack.enter_context(open_scratch(None if "://" in str(temp_dir) else temp_dir))
        with using_scratch(), scratch.open("piped", "wb") as copy:
            shutil.copyfileobj(pipe, copy)
        return f"{scratch.folder}/piped"

    known = [(part, part.checkpoint(save)) for part in source.parts]
    unread = ledger.unread([file for _, file in known if file])
    kept = ((part, file) for part, file in known if not file or file.path in unread)
    return Source(source.name, [part_of(unread[f.path]) if f else part for part, f in kept])


def _extended(folder: str, old: State | None, log: Log, options: Options) -> tuple[State, Tally]:
    if old:
        log = replace(log, columns=old.summary.meaning.columns, as_format_2=old.as_format_2)
    meaning, resources = options.meaning.with_columns(log.columns), options.resources
    base, delta = (old.base, old.delta) if old else ([], [])
    with open_runner(resources, log) as runner:
        if meaning.combines:
            with open_scratch(resources.temp_dir, runner.check_scratch) as scratch:
                tally = read_log(log, [rows := SpillSink(scratch, "time" in log.columns)], runner)
                if old is None or tally.rows:
                    statistics, base, delta = cells.extend(folder, old, rows.spill, meaning, runner)
        else:
            tally = read_log(log, [sink := StatisticsSink(meaning)], runner)
            statistics = old.summary.statistics.merge(sink.statistics) if old else sink.statistics
    statistics = old.summary.statistics if old and not tally.rows else statistics
    summary = summary_of(statistics, tally, meaning, options)
    if old is None:
        return State(meaning.given() | options.reading.given(), summary, base=base), tally
    summary = old.summary.followed_by(summary, statistics)
    return replace(old, summary=summary, base=base, delta=delta), tally
