"""The pipeline: from a log's parts, through the combining of repeats, to any sinks."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from streamppm.accumulators.statistics import Statistics
from streamppm.accumulators.summary import Summary
from streamppm.engine.combine import Combining, combine
from streamppm.engine.reading import read_log
from streamppm.engine.runner import Runner, Threads
from streamppm.engine.scratch import open_scratch
from streamppm.engine.sinks import Sink, StatisticsSink
from streamppm.engine.spill import SpillSink
from streamppm.errors import InputError, UsageError
from streamppm.options import Meaning, Options, Resources
from streamppm_connectors.log import Log, open_log
from streamppm_connectors.sources.source import Source
from streamppm_connectors.tally import Tally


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
    """`timed` asks for each cell's time on behalf of a sink. `last` asks for itself."""
    meaning = options.meaning
    return open_log(source, options.reading, meaning, timed or meaning.repeats == "last")


def scan(log: Log, options: Options, runner: Runner, *sinks: Sink) -> Summary:
    """The log's summary. Its cells go to `sinks` too, in the same pass."""
    meaning = options.meaning.with_columns(log.columns)
    gathered = StatisticsSink(meaning)
    sinks = (gathered, *sinks)
    if meaning.combines:
        with open_scratch(options.resources.temp_dir, runner.check_scratch) as scratch:
            rows = SpillSink(scratch, "time" in log.columns)
            tally = read_log(log, [rows, *(sink for sink in sinks if sink.wants_ids)], runner)
            job = Combining(meaning, [rows.spill])
            combine(job, [sink for sink in sinks if not sink.wants_ids], runner, scratch)
    else:
        tally = read_log(log, sinks, runner)
    return checked(summary_of(gathered.statistics, tally, meaning, options), log.name)


def summary_of(statistics: Statistics, tally: Tally, meaning: Meaning, given: Options) -> Summary:
    how = (meaning, given.assumptions, given.reading)
    return Summary(statistics, tally.rows, *how, tally.shape, dict(+tally.counts))


def checked(summary: Summary, place: str) -> Summary:
    if not summary.rows:
        cause = "it is empty but for its header. Give a log with at least one row"
        if summary.skipped_rows:
            cause = f"all {summary.skipped_rows:,} are empty or unreadable. Check the columns"
        elif summary.meaning.where:
            cause = "none matches --where. Check the condition"
        raise InputError(f"{place} has no rows to use: {cause}.")
    summary.check_repeats(place)
    return summary
