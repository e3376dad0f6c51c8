"""The pipeline: from a log's parts, through the combining of repeats, to any sinks."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from streamppm.accumulators.scope import Scope
from streamppm.accumulators.statistics import Statistics
from streamppm.accumulators.strays import refuse_misdated
from streamppm.accumulators.summary import Summary, check_last_day
from streamppm.engine.copies.once import read_once
from streamppm.engine.labels import HeavyIdSink
from streamppm.engine.routes import Direct, route_of
from streamppm.engine.runner import Runner, Threads, Workspace
from streamppm.engine.scratch import SharedFolder, open_scratch, scratch_if_possible
from streamppm.engine.sinks import Sink
from streamppm.engine.stand_ins.checking import StandIns
from streamppm.errors import InputError, UsageError
from streamppm.options import Options, Resources
from streamppm_connectors.reading import Log, ReadResult, Source, open_log


@contextmanager
def open_runner(resources: Resources, log: Log | None = None) -> Iterator[Runner]:
    stays_local = log is not None and any(part.stays_local for part in log.parts)
    if resources.scheduler and stays_local:
        raise UsageError("Workers cannot read a pipe or a stream. Give files, or drop --scheduler.")
    if not stays_local and (resources.scheduler or "distributed" in sys.modules):
        from streamppm.engine.cluster import connect

        with connect(resources.scheduler, log) as cluster:
            yield cluster or Threads(resources.threads)
    else:
        yield Threads(resources.threads)


def log_for(source: Source, options: Options, timed: bool = False) -> Log:
    """`timed` asks for each cell's time to be read strictly. `last` and a window ask anyway."""
    check_last_day(scope := options.scan, options.reading)
    timed = timed or scope.repeats == "last" or scope.window is not None
    return replace(open_log(source, options.reading, scope, timed), with_times=scope.spectrum)


def scan(log: Log, options: Options, runner: Runner, *sinks: Sink) -> Summary:
    """The log's summary. Its cells go to `sinks` too, in the same pass."""
    scope = Scope.settled(options.scan, log.columns)
    log = replace(log, with_times=log.with_times or any(sink.wants_times for sink in sinks))
    stand_ins = StandIns(log)
    of_rows = [sink for sink in sinks if sink.wants_ids]
    of_cells = [sink for sink in sinks if not sink.wants_ids]
    with _scratch_for(scope, options.resources, runner) as scratch:
        route = route_of(scope)(scope, Workspace(runner, scratch), of_cells)
        inlets = [*route.inlets(), *of_rows, *stand_ins.sinks, heavy := HeavyIdSink()]
        result, warnings = read_once(log, inlets, runner, may_repeat=scope.repeats == "last")
        stand_ins.check(result)
        summary = with_times_checked(summary_of(result, scope, options, log.name), result)
        summary = replace(summary.with_populations(route.finish(summary.days)), reading=log.reading)
    return checked(replace(summary, about_files=warnings, names=heavy.names), log.name)


def _scratch_for(
    scope: Scope, resources: Resources, runner: Runner
) -> AbstractContextManager[SharedFolder]:
    """Where each row is a cell, only a great many users need it."""
    opened = scratch_if_possible if route_of(scope) is Direct else open_scratch
    return opened(resources.temp_dir, runner.check_scratch)


@contextmanager
def open_workspace(
    scope: Scope, resources: Resources, log: Log | None = None
) -> Iterator[Workspace]:
    with open_runner(resources, log) as runner, _scratch_for(scope, resources, runner) as scratch:
        yield Workspace(runner, scratch)


def summary_of(result: ReadResult, scope: Scope, given: Options, place: str) -> Summary:
    """With no statistics yet."""
    how = (scope, given.assumptions, given.reading)
    facts = (result.shape, +result.skipped, +result.ambiguities)
    summary = Summary(Statistics.empty(scope), result.rows, *how, *facts)
    return replace(summary, rows_by_day=result.rows_by_day).counted_with(result.counts, place)


def with_times_checked(summary: Summary, new: ReadResult, before: range | None = None) -> Summary:
    """`before` is the window that a state had without the new rows."""
    if not summary.scope.window:
        return summary
    window = summary.days
    if before is None and window and window[-1] in (0, 1) and not summary.reading.time_format:
        raise InputError(
            f"{min(new.spans)}: its times are small numbers, which as seconds would all fall in "
            "the first days of 1970. Give --time-format days if they count days, %Y if they are "
            "years, or %s if they are seconds."
        )
    if summary.reading.bad_rows == "error":
        # Judged by the window as it was, since a real leap leaves all earlier rows far behind.
        refuse_misdated(new.spans, new.rows_by_day, before or window, before is not None)
    return summary if window == before else summary.believed(new.spans)


def checked(summary: Summary, place: str) -> Summary:
    if not summary.rows:
        cause = "it is empty but for its header. Give a log with at least one row"
        if summary.skipped_rows:
            cause = f"all {summary.skipped_rows:,} are empty or unreadable. Check the columns"
        elif summary.scope.where:
            cause = "none matches --where. Check the condition"
        raise InputError(f"{place} has no rows to use: {cause}.")
    summary.check_repeats(place)
    return summary
