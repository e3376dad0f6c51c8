"""From a log to its summary."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from streamppm.accumulators.accumulator import Accumulator, join
from streamppm.accumulators.summary import Statistics, Summary
from streamppm.engine.combine import Combining, combine
from streamppm.engine.graph import shards_for
from streamppm.engine.reading import read_log
from streamppm.engine.runner import Runner, open_runner
from streamppm.engine.scratch import Scratch, open_scratch
from streamppm.engine.spill import Spill, SpillSink
from streamppm.errors import InputError
from streamppm.options import COMBINING, Options
from streamppm_connectors.cells import Rows, Tally
from streamppm_connectors.log import Log, describe, open_log


def summarize_source(source: Any, options: Options) -> Summary:
    log = open_log(source, options)
    options = with_policy(options, log)
    with open_runner(options, log) as runner:
        if options.repeats in COMBINING:
            with open_scratch(options.temp_dir) as scratch:
                spill, tally = spill_log(log, options, runner, scratch)
                job = Combining(options.repeats, options.max_users, [spill])
                statistics, _ = combine(job, runner, scratch)
        else:
            statistics, tally = accumulate_log(log, options, runner)
    return checked(summary_of(statistics, tally, log, options), describe(source), options)


def with_policy(options: Options, log: Log) -> Options:
    default = "check" if "value" in log.columns else "sum"
    return options if options.repeats else replace(options, repeats=default)


def accumulate_log(log: Log, options: Options, runner: Runner) -> tuple[Statistics, Tally]:
    limit = options.max_users
    shards, tally = read_log(
        log,
        options,
        runner,
        lambda tasks: partial(_StatisticsSink, limit, shards_for(tasks, runner.slots)),
        lambda graph, keys: graph.merged(keys, shards_for(len(keys), runner.slots), limit),
    )
    return join(shards, limit), tally


def spill_log(log: Log, options: Options, runner: Runner, scratch: Scratch) -> tuple[Spill, Tally]:
    runner.check_scratch(scratch)
    spilled, tally = read_log(
        log,
        options,
        runner,
        lambda tasks: partial(SpillSink, scratch, "time" in log.columns),
        lambda graph, keys: [graph.pick(key, 0) for key in keys],
    )
    return Spill(scratch, [file for files in spilled for file in files]), tally


def summary_of(statistics: Statistics, tally: Tally, log: Log, options: Options) -> Summary:
    assert options.repeats is not None
    return Summary(
        statistics,
        tally.rows,
        options.repeats,
        "value" not in log.columns,
        options.max_users,
        tally.shape,
        log.columns,
        dict(+tally.counts),
    )


def checked(summary: Summary, place: str, options: Options) -> Summary:
    if not summary.rows:
        cause = "it is empty but for its header. Give a log with at least one row"
        if summary.skipped_rows:
            cause = f"all {summary.skipped_rows:,} are empty or unreadable. Check the columns"
        elif options.where:
            cause = "none matches --where. Check the condition"
        raise InputError(f"{place} has no rows to use: {cause}.")
    summary.check_repeats(place)
    return summary


class _StatisticsSink:
    def __init__(self, max_users: int | None, shards: int) -> None:
        self._accumulator, self._shards = Accumulator(max_users), shards

    def add(self, rows: Rows) -> None:
        self._accumulator.update(rows.user, rows.item, rows.value)

    def finish(self) -> list[Any]:
        return self._accumulator.freeze(self._shards)
