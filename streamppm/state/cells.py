"""A state's combined cells: a large base, and a small delta that each update rewrites."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

from streamppm.accumulators.summary import Statistics
from streamppm.engine.cell_files import CellFile, Run
from streamppm.engine.combine import Combining, combine
from streamppm.engine.runner import Runner
from streamppm.engine.scratch import Scratch
from streamppm.engine.spill import Spill
from streamppm.options import Options
from streamppm.state.manifest import State

LARGEST_DELTA = 1 / 8  # of the base
Files = list[dict[str, Any]]


def runs_of(state: State, folder: str) -> list[Run]:
    names = [field.name for field in fields(CellFile)]
    return [
        Run(_place(folder), [CellFile(*(file[name] for name in names)) for file in files])
        for files in (state.base, state.delta)
    ]


def rewrite(
    folder: str,
    sources: Sequence[Run | Spill],
    options: Options,
    runner: Runner,
    scratch: Scratch,
    base: Run | None = None,
) -> tuple[Statistics, Files]:
    assert options.repeats is not None
    job = Combining(options.repeats, options.max_users, sources, base, _place(folder))
    statistics, files = combine(job, runner, scratch)
    return statistics, [asdict(file) for file in files]


def extend(
    folder: str, state: State | None, spill: Spill, options: Options, runner: Runner
) -> tuple[Statistics, Files, Files]:
    """The statistics, the base and the delta after adding rows.

    The moments are accumulated afresh from the cells. Subtracting a cell's old value from them
    would be quicker, but its rounding error would stay for ever.
    """
    runs = runs_of(state, folder) if state else []
    if state and runs[1].rows + spill.rows <= LARGEST_DELTA * runs[0].rows:
        statistics, delta = rewrite(
            folder, [runs[1], spill], options, runner, spill.scratch, runs[0]
        )
        return statistics, state.base, delta
    statistics, base = rewrite(folder, [*runs, spill], options, runner, spill.scratch)
    return statistics, base, []


def _place(folder: str) -> Scratch:
    return Scratch(os.path.abspath(folder))
