"""A state's combined cells: a large base, and a small delta that each update rewrites."""

import os
from dataclasses import asdict, fields, replace
from typing import Any

from streamppm.accumulators.statistics import Statistics
from streamppm.engine.cell_files import CellFile, CellStore
from streamppm.engine.combine import Combining, combine
from streamppm.engine.runner import Runner
from streamppm.engine.scan import open_runner
from streamppm.engine.scratch import SharedFolder, open_scratch
from streamppm.engine.sinks import StatisticsSink
from streamppm.engine.spill import Spill
from streamppm.options import Meaning, Resources
from streamppm.state.manifest import State

LARGEST_DELTA = 1 / 8  # of the base
Files = list[dict[str, Any]]


def stores_of(state: State, folder: str) -> list[CellStore]:
    names = [field.name for field in fields(CellFile)]
    return [
        CellStore(_shared(folder), [CellFile(*(file[name] for name in names)) for file in files])
        for files in (state.base, state.delta)
    ]


def rewrite(
    folder: str, job: Combining, runner: Runner, scratch: SharedFolder
) -> tuple[Statistics, Files]:
    sink = StatisticsSink(job.meaning)
    files = combine(replace(job, output=_shared(folder)), [sink], runner, scratch)
    return sink.statistics, [asdict(file) for file in files]


def extend(
    folder: str, state: State | None, spill: Spill, meaning: Meaning, runner: Runner
) -> tuple[Statistics, Files, Files]:
    """The statistics, the base and the delta after adding rows.

    The moments are accumulated afresh from the cells. Subtracting a cell's old value from them
    would be quicker, but its rounding error would stay for ever.
    """
    stores = stores_of(state, folder) if state else []
    if state and stores[1].rows + spill.rows <= LARGEST_DELTA * stores[0].rows:
        job = Combining(meaning, [stores[1], spill], base=stores[0])
        statistics, delta = rewrite(folder, job, runner, spill.scratch)
        return statistics, state.base, delta
    return *rewrite(folder, Combining(meaning, [*stores, spill]), runner, spill.scratch), []


def with_panel(folder: str, state: State, resources: Resources) -> State:
    """A state of format 1 has no panel. If it holds its cells, they give one."""
    summary, meaning = state.summary, state.summary.meaning
    if summary.statistics.panel.limit or not (meaning.spectrum and meaning.combines):
        return state
    job, sink = Combining(meaning, stores_of(state, folder)), StatisticsSink(meaning)
    with (
        open_runner(resources) as runner,
        open_scratch(resources.temp_dir, runner.check_scratch) as scratch,
    ):
        combine(job, [sink], runner, scratch)
    return replace(state, summary=summary.with_panel(sink.statistics.panel))


def _shared(folder: str) -> SharedFolder:
    return SharedFolder(os.path.abspath(folder))
