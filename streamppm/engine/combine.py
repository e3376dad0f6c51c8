"""The tasks that turn rows into cells, a range of pair hashes at a time, and accumulate them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from streamppm.accumulators.accumulator import Accumulator, join
from streamppm.accumulators.cells import HASH_RANGE, CellTable
from streamppm.accumulators.summary import Statistics
from streamppm.engine.cell_files import CellFile, CellWriter, Run
from streamppm.engine.graph import Graph, Pulse, shards_for
from streamppm.engine.runner import Runner, run_with_progress
from streamppm.engine.scratch import Scratch
from streamppm.engine.spill import BUCKETS, Spill

RANGE_ROWS = 1 << 17  # so that a range's table stays in cache
MOST_RANGE_ROWS = 1 << 22  # past this, a bucket is read in several passes


@dataclass(frozen=True)
class Combining:
    policy: str
    max_users: int | None
    sources: Sequence[Run | Spill]  # in the order of input
    base: Run | None = None  # older than the sources: counted in the statistics, but not written
    output: Scratch | None = None


def combine(job: Combining, runner: Runner, scratch: Scratch) -> tuple[Statistics, list[CellFile]]:
    """The statistics of all the cells, and the files in `job.output` that hold the sources'."""
    output = job.output
    if runner.is_remote:  # workers share the scratch folder, and nothing else
        job = replace(
            job,
            sources=[s.copied_to(scratch) if isinstance(s, Run) else s for s in job.sources],
            base=job.base and job.base.copied_to(scratch),
            output=output and scratch,
        )
    rows = sum(source.rows for source in [*job.sources, *filter(None, [job.base])])
    ranges = 1
    while rows / ranges > (RANGE_ROWS if ranges < BUCKETS else MOST_RANGE_ROWS):
        ranges *= 2
    step, tasks = HASH_RANGE // ranges, min(runner.tasks, ranges)
    graph, shards, keys = Graph(), shards_for(tasks, runner.slots), []
    for task in range(tasks):
        lows = range(ranges * task // tasks * step, ranges * (task + 1) // tasks * step, step)
        keys.append(
            graph.add("combine", partial(_combine, job, lows, shards, runner.pulse(graph, task)))
        )
    wanted = [*graph.merged(keys, shards, job.max_users), *(graph.pick(key, -1) for key in keys)]
    results = run_with_progress(runner, graph, wanted, "Combining repeats", [1] * tasks)
    files = [file for file in results[shards:] if file is not None]
    if runner.is_remote and output:
        Run(scratch, files).copied_to(output)
    return join(results[:shards], job.max_users), files


def _combine(job: Combining, lows: range, shards: int, pulse: Pulse) -> list[Any]:
    accumulator, table = Accumulator(job.max_users, sample_pairs=False), CellTable(job.policy)
    expected = sum(source.rows for source in job.sources) * lows.step // HASH_RANGE
    with ExitStack() as stack:
        readers = [source.reader(stack) for source in job.sources]
        read_base = job.base and job.base.reader(stack)
        writer = job.output and CellWriter(job.output, job.policy, lows.start, lows.step, stack)
        for done, low in enumerate(lows):
            pulse(done / len(lows))
            high = low + lows.step
            table.restart(low, high, expected)
            for read in readers:
                for rows in read(low, high):
                    table.add(rows)
            if writer:
                writer.write(table.cells())
            for rows in read_base(low, high) if read_base else ():
                table.add(rows, older=True)
            accumulator.update(*table.cells()[:2], table.values())
    return [*accumulator.freeze(shards), writer and writer.file]
