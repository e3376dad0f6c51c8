"""Statistics on disk: a table for each of the whole log's, and one for all the segments'."""

import json
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

import pyarrow as pa
from numpy.typing import NDArray

from streamppm.accumulators.populations import WHOLE, Populations
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.statistic import Saved, Statistic
from streamppm.accumulators.statistics import Statistics
from streamppm.accumulators.timeline import Timeline
from streamppm.accumulators.timelines import Timelines, timelines_in
from streamppm.state.filed_users import FILED, load_filed, save_filed
from streamppm.state.files import FILE_KEYS, load_columns, save_table
from streamppm_native.arrays import to_arrow

Done = TypeVar("Done")
Record = Mapping[str, Any]  # what a manifest says of the files of one set of statistics


def side_by_side(work: Callable[[str], Done], names: Iterable[str]) -> dict[str, Done]:
    """A thread for each statistic, since they mostly wait for the disk or for memory."""
    with ThreadPoolExecutor() as pool:
        running = {name: pool.submit(copy_context().run, work, name) for name in names}
    return {name: future.result() for name, future in running.items()}


def save_statistics(folder: str, populations: Populations) -> dict[str, Any]:
    populations, filed = save_filed(folder, populations)
    record: dict[str, Any] = {"tables": {}, "segments": {}, **filed}
    whole = vars(populations[WHOLE])
    segments = {key: vars(each) for key, each in populations.items() if key is not WHOLE}

    def save(name: str) -> None:
        facts, columns = whole[name].saved()
        if columns:
            record["tables"][name] = save_table(folder, name, _table(columns)) | facts
        else:
            record[name] = facts
        saved = {key: each[name].saved() for key, each in segments.items()}
        if any(map(any, saved.values())):  # a statistic with nothing to save has no file
            tables = {key: _table(each.columns) for key, each in saved.items()}
            contents = json.dumps([[key, len(tables[key]), saved[key].facts] for key in saved])
            table = pa.concat_tables(
                [each for each in tables.values() if each.num_columns] or [_table({})]
            )
            table = table.replace_schema_metadata({"segments": contents})
            record["segments"][name] = save_table(folder, name, table)

    side_by_side(save, whole)
    return record


def save_timelines(folder: str, timelines: Timelines) -> dict[str, Any]:
    """Alone, beside a day's cells."""
    alone = {key: Statistics(timeline=each) for key, each in timelines.items()}
    return save_statistics(folder, alone)


def load_timelines(folder: str, record: Record) -> Timelines:
    empty = Statistics(timeline=Timeline())
    whole = empty.each(lambda name, each: load_whole(folder, record, name, each))
    return timelines_in({WHOLE: whole, **load_segments(folder, record, empty)})


def _table(columns: Mapping[str, NDArray[Any]]) -> pa.Table:
    return pa.Table.from_arrays(list(map(to_arrow, columns.values())), list(columns))


def load_statistics(folder: str, record: Record, scope: Scope) -> Populations:
    each = vars(empty := Statistics.empty(scope))
    whole = side_by_side(lambda name: load_whole(folder, record, name, each[name]), each)
    return {WHOLE: Statistics(**whole), **load_segments(folder, record, empty)}


def load_whole(folder: str, record: Record, name: str, empty: Statistic) -> Statistic:
    if name == "users" and (users := load_filed(folder, record, WHOLE)):
        return users
    if name in record:
        return empty.restored(Saved(record[name], {}))
    file = record["tables"][name]
    facts = {key: fact for key, fact in file.items() if key not in FILE_KEYS}
    return empty.restored(Saved(facts, load_columns(folder, file)[0]))


def load_segments(folder: str, record: Record, empty: Statistics) -> Populations:
    found: dict[int | None, dict[str, Statistic]] = {}
    for name, file in record["segments"].items():
        (columns, metadata), start = load_columns(folder, file), 0
        restored = vars(empty)[name].restored
        for key, rows, facts in json.loads(metadata[b"segments"]):
            own = {column: entries[start : start + rows] for column, entries in columns.items()}
            found.setdefault(key, {})[name], start = restored(Saved(facts, own)), start + rows
    for key, statistics in found.items():
        if users := load_filed(folder, record, key):
            statistics["users"] = users
    return {key: empty.having(**statistics) for key, statistics in found.items()}


def names_in(record: Record) -> list[str]:
    """Of its files."""
    files = [*record.get("tables", {}).values(), *record.get("segments", {}).values()]
    return [file["name"] for file in (*files, *record.get(FILED, ()))]
