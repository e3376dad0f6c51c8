"""Statistics on disk: a table for each of the whole log's, and one for all the segments'."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from streamppm.accumulators.populations import WHOLE, Populations
from streamppm.accumulators.statistic import Saved, Statistic
from streamppm.accumulators.statistics import Statistics
from streamppm.engine.cell_files import PLAIN
from streamppm.options import Meaning
from streamppm.storage.folders import new_path, open_table, write_table
from streamppm_connectors.values.arrays import numbers_of, to_arrow

Record = Mapping[str, Any]  # what a manifest says of the files of one set of statistics


def save_statistics(folder: str, populations: Populations) -> dict[str, Any]:
    record: dict[str, Any] = {"tables": {}, "segments": {}}
    segments = {key: each for key, each in populations.items() if key is not WHOLE}
    for name, statistic in vars(populations[WHOLE]).items():
        facts, columns = statistic.saved()
        if columns:
            record["tables"][name] = _write(folder, name, _table(columns)) | facts
        else:
            record[name] = facts
        if segments:
            saved = {key: vars(each)[name].saved() for key, each in segments.items()}
            tables = {key: _table(each.columns) for key, each in saved.items()}
            contents = json.dumps([[key, len(tables[key]), saved[key].facts] for key in saved])
            table = pa.concat_tables(tables.values()).replace_schema_metadata(
                {"segments": contents}
            )
            record["segments"][name] = _write(folder, name, table)
    return record


def _table(columns: Mapping[str, NDArray[Any]]) -> pa.Table:
    return pa.Table.from_arrays(list(map(to_arrow, columns.values())), list(columns))


def _write(folder: str, name: str, table: pa.Table) -> dict[str, str]:
    return write_table(new_path(folder, name), table, **PLAIN)


def load_statistics(folder: str, record: Record, meaning: Meaning) -> Populations:
    empty = Statistics.empty(meaning)
    found: dict[int | None, dict[str, Statistic]] = {WHOLE: {}}
    for name, nothing in vars(empty).items():
        found[WHOLE][name] = load_whole(folder, record, name, nothing)
        for key, statistic in load_segments(folder, record, name, nothing).items():
            found.setdefault(key, {})[name] = statistic
    return {key: Statistics(**statistics) for key, statistics in found.items()}


def load_whole(folder: str, record: Record, name: str, empty: Statistic) -> Statistic:
    if name in record:
        return empty.restored(Saved(record[name], {}))
    facts = {
        key: fact for key, fact in record["tables"][name].items() if key not in ("name", "sha256")
    }
    return empty.restored(Saved(facts, _columns(_read(folder, record["tables"][name]))))


def load_segments(folder: str, record: Record, name: str, empty: Statistic) -> dict[int, Statistic]:
    if name not in record.get("segments", ()):
        return {}
    table, found, start = _read(folder, record["segments"][name]), {}, 0
    columns = _columns(table)
    for key, rows, facts in json.loads(table.schema.metadata[b"segments"]):
        own = {column: entries[start : start + rows] for column, entries in columns.items()}
        found[key], start = empty.restored(Saved(facts, own)), start + rows
    return found


def _read(folder: str, file: Mapping[str, Any]) -> pa.Table:
    return open_table(Path(folder, file["name"]), file["sha256"]).read(use_threads=False)


def _columns(table: pa.Table) -> dict[str, NDArray[Any]]:
    return {name: numbers_of(pa.concat_arrays(table[name].chunks)) for name in table.column_names}


def names_in(record: Record) -> list[str]:
    """Of its files."""
    files = [*record.get("tables", {}).values(), *record.get("segments", {}).values()]
    return [file["name"] for file in files]
