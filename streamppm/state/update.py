"""Adds what is new in a log to a state."""

from __future__ import annotations

import os
import shutil
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from streamppm.accumulators.accumulator import merge
from streamppm.engine.runner import open_runner
from streamppm.engine.scan import accumulate_log, checked, spill_log, summary_of, with_policy
from streamppm.engine.scratch import open_scratch, using_scratch
from streamppm.errors import InputError
from streamppm.estimators.estimate import estimate_from
from streamppm.estimators.results import Estimate
from streamppm.options import COMBINING, Options
from streamppm.state import cells
from streamppm.state.ledger import Ledger
from streamppm.state.manifest import State, options_to_store
from streamppm.state.store import commit, writing
from streamppm_connectors.cells import Tally
from streamppm_connectors.formats.files import FilePart, LogFile
from streamppm_connectors.formats.table import Part
from streamppm_connectors.log import Log, describe, find_parts, log_of


def update_state(
    folder: str, source: Any, batch_id: str | None, given: Options
) -> tuple[State, Estimate]:
    batch_id = None if batch_id is None else str(batch_id)
    parts = find_parts(source)  # so that a mistyped path leaves no folder behind
    with writing(folder) as old, ExitStack() as stack:
        options = old.settle(given, folder) if old else given
        if old and batch_id in old.batch_ids:
            return old, estimate_from(old.summary, options)
        ledger = Ledger(old.inputs if old else [])
        # Listed again: while this waited for the lock, another writer may have read further.
        files_only = all(isinstance(part, FilePart) and not part.file.pipe for part in parts)
        parts = _unread(find_parts(source) if files_only else parts, ledger, options, stack)
        log = log_of(parts, options)
        if log is not None:
            new, tally = _extended(folder, old, log, with_policy(options, log))
        elif old is not None:
            new, tally = old, Tally()
        else:
            raise InputError(f"{describe(source)} is empty. Give a log with at least one row.")

        stored = new.options | {"repeats": options.repeats or new.summary.repeats}
        new = replace(
            new,
            options=stored,
            summary=checked(
                replace(new.summary, repeats=stored["repeats"]), describe(source), options
            ),
            inputs=ledger.after(tally),
            batch_ids=new.batch_ids if batch_id is None else [*new.batch_ids, batch_id],
        )
        estimate = estimate_from(new.summary, options)
        if tally.rows:
            new = new.recorded(estimate, "update")
        if old is None or tally.rows or _bookkeeping(new) != _bookkeeping(old):
            commit(folder, new)
    return new, replace(estimate, warnings=[*ledger.notes, *estimate.warnings])


def _bookkeeping(state: State) -> list[Any]:
    return [state.options, state.inputs, state.batch_ids]


def _unread(parts: list[Part], ledger: Ledger, options: Options, stack: ExitStack) -> list[Part]:
    parts = [_saved(part, options, stack) for part in parts]
    files = ledger.unread([part.file for part in parts if isinstance(part, FilePart)])
    return [
        FilePart.whole(files[part.file.path]) if isinstance(part, FilePart) else part
        for part in parts
        if not isinstance(part, FilePart) or part.file.path in files
    ]


def _saved(part: Part, options: Options, stack: ExitStack) -> Part:
    """A pipe's bytes as a finished file, since they must be fingerprinted before they are read."""
    if not isinstance(part, FilePart) or part.file.pipe is None:
        return part
    remote = "://" in (options.temp_dir or "")
    scratch = stack.enter_context(open_scratch(None if remote else options.temp_dir))
    with using_scratch(), scratch.open("piped", "wb") as copy:
        shutil.copyfileobj(part.file.open(), copy)
    os.utime(path := f"{scratch.folder}/piped", (0, 0))
    return FilePart.whole(LogFile(part.file.name, path, os.path.getsize(path)))


def _extended(folder: str, old: State | None, log: Log, options: Options) -> tuple[State, Tally]:
    if old is not None:
        log = replace(log, columns=dict(old.summary.columns))
    base, delta = (old.base, old.delta) if old else ([], [])
    with open_runner(options, log) as runner:
        if options.repeats not in COMBINING:
            statistics, tally = accumulate_log(log, options, runner)
            if old is not None:
                both = [old.summary.statistics, statistics]
                statistics = merge(both, options.max_users) if tally.rows else both[0]
        else:
            with open_scratch(options.temp_dir) as scratch:
                spill, tally = spill_log(log, options, runner, scratch)
                if old is None or tally.rows:
                    statistics, base, delta = cells.extend(folder, old, spill, options, runner)
                else:
                    statistics = old.summary.statistics
    summary = summary_of(statistics, tally, log, options)
    if old is None:
        return State(options_to_store(options), summary, base=base), tally
    summary = old.summary.followed_by(summary, statistics, options.max_users)
    return replace(old, summary=summary, base=base, delta=delta), tally
