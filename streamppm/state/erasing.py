"""Erases a state's forgotten users from its cells, statistics, days and segments."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from streamppm.accumulators.erasure import ALL_TOTALS, ITEMS, without_users
from streamppm.accumulators.populations import WHOLE, Populations, within_budget
from streamppm.accumulators.repeats import CellColumns, stored_columns
from streamppm.accumulators.scope import Scope
from streamppm.engine.cell_files import CellFile, CellStore, CellWriter
from streamppm.engine.scan import open_workspace
from streamppm.engine.sinks import levels_of
from streamppm.errors import RunWarning, StateError
from streamppm.options import Resources
from streamppm.state.cells import StoredCells, cells_of, recombine, settled
from streamppm.state.ledger.entries import Inputs
from streamppm.state.manifest import Files, State
from streamppm.state.statistics_files import Record, load_statistics, save_statistics
from streamppm.state.window import totalled
from streamppm_connectors.row_counts import UNDATED, USED, RowCounts, date_of
from streamppm_connectors.values.segments import segment_key
from streamppm_native.arrays import Ints, Mask

OLD_REPEATS = "the count of rows, since an earlier release did not note whose rows it combined"


class Eraser:
    """It writes new files and changes none, so nothing holds until the manifest is replaced."""

    def __init__(self, folder: str, state: State, listed: Ints) -> None:
        self._folder, self._state, self._listed = folder, state, listed
        self._scope = state.summary.scope
        self._removed = Counter[tuple[int, int | None]]()  # rows, by day and population
        self._rows_in_cells = 0
        self._found = [listed[:0]]
        self._still_in: dict[str, None] = {}
        self._moved_back = ""

    @property
    def users(self) -> int:
        return len(np.unique(np.concatenate(self._found)))

    @property
    def rows(self) -> int:
        return sum(rows for (_, key), rows in self._removed.items() if key is WHOLE)

    def warnings(self) -> list[RunWarning]:
        totals = f"Their ids are gone, but these still include them: {'; '.join(self._still_in)}."
        causes = filter(None, [totals * bool(self._still_in), self._moved_back])
        fix = "For exact figures, build a new state from a log without them."
        return [RunWarning("not_rebuilt", f"{cause} {fix}") for cause in causes]

    def erased(self, resources: Resources) -> State:
        old, scope = self._state, self._scope
        if scope.window:
            days = {day: self._day(day, record) for day, record in old.days.items()}
            state = replace(old, days={day: record for day, record in days.items() if record})
        elif scope.combines:
            base, delta = (self._cells(files, UNDATED) for files in (old.base, old.delta))
            state = replace(old, base=base, delta=delta)
        else:
            state = old.with_populations(self._statistics(old.summary.populations, UNDATED))
        state = replace(self._recounted(state), inputs=self._ledger())
        if not (scope.window or scope.combines):
            return state
        with open_workspace(scope, resources) as workspace:
            if scope.window:
                return totalled(self._folder, state, *workspace)
            populations, _ = recombine(scope, cells_of(self._folder, state), *workspace)
        return state.with_populations(populations)

    def _ledger(self) -> Inputs:
        old, rest = self._state, Inputs()
        entries = old.inputs.all()
        others = [e for e in entries if not old.forgotten.owns(e.folders, self._scope.columns)]
        for entry in others:
            rest.add(entry)
        return rest if len(others) < len(entries) else old.inputs

    def _day(self, day: int, record: Record) -> Record | None:
        if self._scope.combines:
            files = self._cells(record["cells"], day)
            return {"cells": files} if any(file["cells"] for file in files) else None
        old = load_statistics(self._folder, record, self._scope)
        rest = self._statistics(old, day)
        if all(rest.get(key) is each for key, each in old.items()):
            return record
        return save_statistics(self._folder, rest) if rest[WHOLE].moments.n else None

    def _statistics(self, populations: Populations, day: int) -> Populations:
        rest, is_gone = {}, self._state.forgotten.holds
        for key, old in populations.items():
            new, found, still_in = without_users(old, self._scope, is_gone, self._listed)
            # A merge has only digests, which cannot tell who is unsampled.
            if old.users.is_sample and not len(self._listed):
                still_in = [ALL_TOTALS, ITEMS]
            self._found.append(found)
            self._still_in |= dict.fromkeys(still_in)
            self._removed[day, key] += old.moments.n - new.moments.n
            if new.moments.n or key is WHOLE:
                rest[key] = new
        return within_budget(rest) if self.rows else rest

    def _cells(self, files: Files, day: int) -> Files:
        stores = (
            (level, StoredCells(self._folder, files).store(level))
            for level in levels_of(self._scope)
        )
        return [
            settled(self._folder, self._cell_file(store, file, level, day), level)
            for level, store in stores
            for file in store.files
        ]

    def _cell_file(self, store: CellStore, file: CellFile, level: Scope, day: int) -> CellFile:
        names = stored_columns(level)
        with ExitStack() as stack:
            read = CellStore(store.folder, [file]).reader(names, stack)
            writer = CellWriter(store.folder, names, file.low, file.step, stack)
            for low in range(file.low, file.low + file.groups * file.step, file.step):
                cells = next(read(low, low + file.step), CellColumns.empty())
                gone = self._state.forgotten.holds(cells.user)
                self._count(cells, gone, level, day)
                writer.write(cells.only(~gone))
        return writer.file

    def _count(self, cells: CellColumns, gone: Mask, level: Scope, day: int) -> None:
        rows = cells.rows if "rows" in stored_columns(level) else cells.value.astype(np.int64)
        if level.by:
            keys, codes = np.unique(cells.segment[gone], return_inverse=True)
            for key, size in zip(keys.tolist(), np.bincount(codes, rows[gone]), strict=True):
                self._removed[day, key] += int(size)
        else:
            self._found.append(np.unique(cells.user[gone]))
            self._removed[day, WHOLE] += int(rows[gone].sum())
            self._rows_in_cells += int(rows.sum())

    def _recounted(self, state: State) -> State:
        old, removed = state.summary, RowCounts()
        if self._scope.combines and self.rows and self._rows_in_cells < old.rows:
            self._still_in[OLD_REPEATS] = None
        for group, rows in old.counts.items():
            key = segment_key(group.segment) if self._scope.by else WHOLE
            removed[group] = min(self._removed[group.day, key], rows) * (group.kind == USED)
        counts = RowCounts(old.counts - removed)
        rows = counts.used if old.counts else old.rows - self.rows
        by_day = old.rows_by_day - removed.by_day()
        new = replace(old, rows=rows, counts=counts, rows_by_day=by_day)
        if not rows:
            raise StateError(f"{self._folder} holds no other users. Delete the folder instead.")
        if self._scope.window and any(by_day[day] for day in new.days if day < old.days.start):
            self._moved_back = (
                f"The last rows were theirs, so the window ends on {date_of(new.days[-1])} now, "
                f"and lacks its days before {date_of(old.days.start)}."
            )
        names = {"", *(f"={name}" for name in counts.by_segment())}
        baselines = {name: each for name, each in state.baselines.items() if name in names}
        return replace(state, summary=new, baselines=baselines)
