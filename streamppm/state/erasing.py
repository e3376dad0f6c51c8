"""Erases a state's forgotten users from its cells, statistics, days and segments."""

from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from streamppm.accumulators.erasure import ALL_TOTALS, ITEMS, without_users
from streamppm.accumulators.numbering import Numbering
from streamppm.accumulators.populations import WHOLE, Populations, within_budget
from streamppm.accumulators.repeats import CellColumns, stored_columns
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.timelines import Timelines, timelines_without
from streamppm.engine.cell_files import CellFile, CellStore, CellWriter
from streamppm.engine.gathering import levels_of
from streamppm.errors import RunWarning, StateError
from streamppm.state.files import Files, cells_in, settled, shared
from streamppm.state.journal import Journal
from streamppm.state.ledger.entries import Inputs
from streamppm.state.manifest import State
from streamppm.state.migration import unerasable
from streamppm_connectors.cells import segment_key
from streamppm_connectors.row_counts import USED, RowCounts, date_of
from streamppm_native.arrays import Ints, Mask


class Eraser:
    """The state's holder hands it each of its parts, and then has the state `recounted`."""

    def __init__(self, folder: str, state: State, listed: Ints) -> None:
        self._folder, self._state, self._listed = folder, state, listed
        self._scope = state.summary.scope
        self._removed = Counter[tuple[int, int | None]]()  # rows, by day and population
        self._rows_in_cells = 0
        self._items_left = defaultdict[int, Numbering](Numbering)  # by day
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
        causes = filter(None, [totals if self._still_in else "", self._moved_back])
        fix = "For exact figures, build a new state from a log without them."
        return [RunWarning("not_rebuilt", f"{cause} {fix}") for cause in causes]

    def _ledger(self) -> Inputs:
        old, entries = self._state, self._state.inputs.all()
        others = [e for e in entries if not old.forgotten.owns(e.folders, self._scope.columns)]
        return Inputs.of(others) if len(others) < len(entries) else old.inputs

    def statistics(self, populations: Populations, day: int) -> Populations:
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

    def timelines(self, old: Timelines) -> Timelines:
        """Those that lie beside cells."""
        return timelines_without(old, self._state.forgotten.holds)

    def cells(self, files: Files, day: int) -> Files:
        store, levels = cells_in(self._folder, files), levels_of(self._scope)
        rest = [self._cell_file(f, level, day) for level in levels for f in store.at(level).files]
        return settled(self._folder, rest)

    def journal(self, old: Journal, day: int) -> Journal:
        """Of cells that it has been handed already."""
        return old.without(self._folder, self._state.forgotten.holds, self._items_left.pop(day))

    def _cell_file(self, file: CellFile, level: Scope, day: int) -> CellFile:
        names, folder = stored_columns(level), shared(self._folder)
        with ExitStack() as stack:
            read = CellStore(folder, [file]).reader(names, stack)
            writer = CellWriter(folder, names, file.low, file.step, stack)
            for low in file.lows:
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
            self._items_left[day].add(cells.item[~gone])

    def recounted(self, state: State) -> State:
        old, removed = state.summary, RowCounts()
        if self.rows:
            self._still_in |= dict.fromkeys(unerasable(old, self._rows_in_cells))
        for group, rows in old.counts.items():
            if group.kind == USED:
                key = segment_key(group.segment) if self._scope.by else WHOLE
                removed[group] = min(self._removed[group.day, key], rows)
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
        tasks = {name: task for name, task in old.default_tasks.items() if name in names}
        new = replace(new, default_tasks=tasks)
        return replace(state, summary=new, baselines=baselines, inputs=self._ledger())
