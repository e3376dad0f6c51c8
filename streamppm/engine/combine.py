"""The tasks that turn rows into cells, a range of pair hashes at a time."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

from streamppm.accumulators.populations import Populations
from streamppm.accumulators.repeats import HASH_RANGE, CellTable, columns_for, stored_columns
from streamppm.accumulators.scope import Scope
from streamppm.engine.cell_files import CellFile, CellStore, CellWriter
from streamppm.engine.gathering import StatisticsSink, levels_of, populations_in
from streamppm.engine.graph import Heartbeat
from streamppm.engine.runner import Workspace
from streamppm.engine.scratch import SharedFolder
from streamppm.engine.sinks import Sink, Task, run_tasks
from streamppm.engine.spill import BUCKETS, Spill
from streamppm_connectors.cells import Cells

RANGE_ROWS = 1 << 17  # so that a range's table stays in cache
MOST_RANGE_ROWS = 1 << 22  # past this, a bucket is read in several passes


@dataclass(frozen=True)
class Combining:
    scope: Scope
    sources: Sequence[CellStore | Spill]  # in the order of input
    base: CellStore | None = None  # older than the sources: delivered, but not written
    output: SharedFolder | None = None
    range_scale: float = 1  # of RANGE_ROWS


def combine(
    job: Combining, work: Workspace, sinks: Sequence[Sink] = (), accumulates: bool = True
) -> tuple[Populations, list[CellFile]]:
    """The cells' statistics, and the files in `job.output` that hold the sources' cells.

    The sinks get the whole log's cells, and not again those of its segments.
    """
    gathering, files = [], []
    for level in levels_of(job.scope):
        sources, base = [each.at(level) for each in job.sources], job.base and job.base.at(level)
        gathering += (own := [StatisticsSink(level, work)] if accumulates else [])
        targets = own if level.by else [*own, *sinks]
        files += _run(replace(job, scope=level, sources=sources, base=base), targets, work)
    return populations_in(gathering, work), files


def _run(job: Combining, sinks: Sequence[Sink], work: Workspace) -> list[CellFile]:
    (runner, scratch), output = work, job.output
    if runner.is_remote:  # workers share the scratch folder, and nothing else
        job = replace(
            job,
            sources=[s.copied_to(scratch) if isinstance(s, CellStore) else s for s in job.sources],
            base=job.base and job.base.copied_to(scratch),
            output=output and scratch,
        )
    rows = sum(source.rows for source in [*job.sources, *filter(None, [job.base])])
    ranges, wanted = 1, min(RANGE_ROWS * job.range_scale, MOST_RANGE_ROWS)
    while rows / ranges > (wanted if ranges < BUCKETS else MOST_RANGE_ROWS):
        ranges *= 2
    step, count = HASH_RANGE // ranges, min(runner.tasks, ranges)
    edges = [ranges * task // count * step for task in range(count + 1)]
    tasks = [Task(partial(_combine, job, range(*ends, step))) for ends in pairwise(edges)]
    files = list(filter(None, run_tasks("combine", "Combining repeats", tasks, sinks, runner)))
    if runner.is_remote and output:
        CellStore(scratch, files).copied_to(output)
    return files


def _combine(
    job: Combining, lows: range, deliver: Callable[[Cells], None], beat: Heartbeat
) -> CellFile | None:
    names = (stored_columns if job.output else columns_for)(job.scope)
    table = CellTable(job.scope, names)
    expected = sum(source.rows for source in job.sources) * lows.step // HASH_RANGE
    with ExitStack() as stack:
        readers = [source.reader(names, stack) for source in job.sources]
        read_base = job.base and job.base.reader(columns_for(job.scope), stack)
        writer = job.output and CellWriter(job.output, names, lows.start, lows.step, stack)
        for done, low in enumerate(lows):
            beat(done / len(lows))
            high = low + lows.step
            table.restart(low, high, expected)
            for read in readers:
                for rows in read(low, high):
                    table.add(rows)
            if writer:
                writer.write(table.columns())
            for rows in read_base(low, high) if read_base else ():
                table.add(rows, older=True)
            deliver(table.cells())
    return writer.file if writer else None
