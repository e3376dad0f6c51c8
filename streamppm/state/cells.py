"""A state's combined cells: a large base, and a small delta that each update rewrites."""

import os
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from streamppm.accumulators.populations import WHOLE, Populations
from streamppm.accumulators.scope import Scope
from streamppm.engine.cell_files import CellFile, CellStore
from streamppm.engine.combine import Combining, combine
from streamppm.engine.runner import Runner
from streamppm.engine.scan import open_workspace
from streamppm.engine.scratch import SharedFolder
from streamppm.engine.sinks import levels_of, populations_in, sink_for
from streamppm.engine.spill import Spill
from streamppm.options import Resources
from streamppm.state.manifest import Files, State
from streamppm.storage.folders import flush

LARGEST_DELTA = 1 / 8  # of the base


class StoredCells(NamedTuple):
    """Files that hold each pair at most once for the whole log, and once for each segment."""

    folder: str
    files: Files

    def store(self, level: Scope) -> CellStore:
        names = [field.name for field in fields(CellFile)]
        own = (file for file in self.files if file.get("segmented", False) == bool(level.by))
        return CellStore(
            _shared(self.folder), [CellFile(*map(file.__getitem__, names)) for file in own]
        )


def recombine(
    scope: Scope,
    sources: Sequence[StoredCells | Spill],
    runner: Runner,
    scratch: SharedFolder,
    *,
    base: StoredCells | None = None,
    output: str | None = None,
    accumulates: bool = True,
    range_scale: float = 1,
) -> tuple[Populations, Files]:
    """The statistics of all the cells, and the files in `output` that hold the sources'."""
    sinks, files = [], []
    for level in levels_of(scope):
        stores = [each if isinstance(each, Spill) else each.store(level) for each in sources]
        shared = None if output is None else _shared(output)
        job = Combining(level, stores, base.store(level) if base else None, shared, range_scale)
        sinks += (own := [sink_for(level)] * accumulates)
        files += [settled(str(output), file, level) for file in combine(job, own, runner, scratch)]
    return populations_in(sinks), files


def settled(folder: str, file: CellFile, level: Scope) -> dict[str, Any]:
    flush(path := Path(folder, file.name))
    return asdict(file) | {"bytes": path.stat().st_size, "segmented": bool(level.by)}


def with_cells(folder: str, state: State, spill: Spill, runner: Runner) -> State:
    """With these rows added.

    The moments are accumulated afresh from the cells. Subtracting a cell's old value from them
    would be quicker, but its rounding error would stay for ever.
    """
    scope, (base, delta) = state.summary.scope, cells_of(folder, state)
    how = (runner, spill.scratch)
    if delta.store(scope).rows + spill.rows <= LARGEST_DELTA * base.store(scope).rows:
        populations, files = recombine(scope, [delta, spill], *how, base=base, output=folder)
        state = replace(state, delta=files)
    else:
        populations, files = recombine(scope, [base, delta, spill], *how, output=folder)
        state = replace(state, base=files, delta=[])
    return state.with_populations(populations)


def cells_of(folder: str, state: State) -> list[StoredCells]:
    return [StoredCells(folder, state.base), StoredCells(folder, state.delta)]


def with_panel(folder: str, state: State, resources: Resources) -> State:
    """A state of format 1 has no panel. If it holds its cells, they give one."""
    statistics, scope = state.summary.statistics, state.summary.scope
    if statistics.panel.limit or not (scope.spectrum and scope.combines):
        return state
    with open_workspace(scope, resources) as workspace:
        populations, _ = recombine(scope, cells_of(folder, state), *workspace)
    return state.with_populations({WHOLE: statistics.with_panel(populations[WHOLE].panel)})


def _shared(folder: str) -> SharedFolder:
    return SharedFolder(os.path.abspath(folder))
