"""Reads and writes a state's folder. Replacing the manifest is the one step that commits."""

from __future__ import annotations

import hashlib
import os
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from streamppm.accumulators.moments import ID_RECORD, IdMoments, Moments, PairSample
from streamppm.accumulators.summary import Statistics, Summary
from streamppm.errors import StateError
from streamppm.state.manifest import State, damaged, decode, encode
from streamppm.version import __version__
from streamppm_connectors.sources.listing import FIRST_UPDATE, LOCK, MANIFEST
from streamppm_connectors.values.arrays import numbers_of, to_arrow

OUR_FILE = re.compile(r"(users|items|pairs|cells|manifest)-[0-9a-f]{32}\.(parquet|json)")


def read_state(folder: str) -> State:
    """A whole state, without a lock: if a writer replaces it midway, it is read again."""
    while True:
        data = manifest_bytes(folder)
        try:
            return _load(folder, decode(data, folder))
        except FileNotFoundError as error:
            if manifest_bytes(folder) == data:
                raise damaged(folder, f"{Path(error.filename).name} is missing") from None


def manifest_bytes(folder: str) -> bytes:
    try:
        return Path(folder, MANIFEST).read_bytes()
    except OSError as error:
        raise StateError(
            f"{folder} is not a state: {MANIFEST}: {error.strerror}. "
            "Check the path, or make one with `streamppm update`."
        ) from None


def _load(folder: str, manifest: dict[str, Any]) -> State:
    tables = {kind: _read_table(folder, entry) for kind, entry in manifest["tables"].items()}
    for file in [*manifest["base"], *manifest["delta"]]:
        if Path(folder, file["name"]).stat().st_size != file["bytes"]:
            raise damaged(folder, f"{file['name']} has changed in size")
    ceilings = {kind: int(entry["ceiling"], 16) for kind, entry in manifest["tables"].items()}
    statistics = Statistics(
        Moments(**manifest["moments"]),
        IdMoments(_records(tables["users"]), ceilings["users"]),
        IdMoments(_records(tables["items"]), ceilings["items"]),
        PairSample(tables["pairs"]["hash"], tables["pairs"]["n"], ceilings["pairs"]),
    )
    options, log = manifest["options"], manifest["log"]
    summary = Summary(
        statistics,
        log["rows"],
        options["repeats"],
        "value" not in log["columns"],
        options.get("max_users"),
        tuple(log["shape"]),
        log["columns"],
        log["irregular"],
    )
    ledger = manifest["ledger"]
    return State(
        options,
        summary,
        ledger["inputs"],
        ledger["batch_ids"],
        ledger["origins"],
        manifest["base"],
        manifest["delta"],
        manifest["history"],
    )


def _read_table(folder: str, entry: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    data = Path(folder, entry["name"]).read_bytes()
    if hashlib.sha256(data).hexdigest() != entry["sha256"]:
        raise damaged(folder, f"{entry['name']} does not match its checksum")
    table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
    return {name: numbers_of(pa.concat_arrays(table[name].chunks)) for name in table.column_names}


def _records(columns: Mapping[str, NDArray[Any]]) -> NDArray[np.void]:
    records = np.empty(len(columns["key"]), ID_RECORD)
    for name, column in columns.items():
        records[name] = column
    return records


@contextmanager
def writing(folder: str) -> Iterator[State | None]:
    """Waits for the folder's lock, and gives its state. On leaving, unused files are removed."""
    from filelock import FileLock

    path = Path(folder)
    try:
        path.mkdir(parents=True, exist_ok=True)
        names = set(os.listdir(path))
        if not names & {MANIFEST, LOCK} and any(not name.startswith(".") for name in names):
            raise StateError(
                f"{folder} holds other files and no {MANIFEST}. The state comes first, then the "
                "logs: name a state, or a new or empty folder."
            )
        if MANIFEST in names and LOCK not in names:
            decode(manifest_bytes(folder), folder)  # leave no lock in someone else's folder
        with FileLock(path / LOCK, preserve_lock_file=True):
            begun = path / FIRST_UPDATE
            if not (path / MANIFEST).exists() and not begun.exists():
                if any(map(OUR_FILE.fullmatch, os.listdir(path))):
                    raise damaged(folder, f"{MANIFEST} is missing")
                begun.touch()  # tells the leftovers of a crash from a state that lost its manifest
            state = read_state(folder) if (path / MANIFEST).exists() else None
            _sweep(path)
            try:
                yield state
            finally:
                _sweep(path)
                if (path / MANIFEST).exists():
                    begun.unlink(missing_ok=True)
    except OSError as error:
        raise StateError(
            f"{folder} cannot be written: {error.strerror or error}. The state is as it was. "
            "Make room or grant access, and run this again."
        ) from None


def _sweep(path: Path) -> None:
    """Goes by the manifest on disk, so it is right whether or not the commit happened."""
    manifest = (path / MANIFEST).read_text() if (path / MANIFEST).exists() else ""
    used = {found[0] for found in OUR_FILE.finditer(manifest)}
    for name in os.listdir(path) if path.exists() else ():
        if OUR_FILE.fullmatch(name) and name not in used:
            with suppress(OSError):
                (path / name).unlink()


def commit(folder: str, state: State) -> None:
    summary, statistics = state.summary, state.summary.statistics
    users, items, pairs = statistics.users, statistics.items, statistics.pairs
    columns = {
        "users": {name: users.records[name] for name in ID_RECORD.names or ()},
        "items": {name: items.records[name] for name in ID_RECORD.names or ()},
        "pairs": {"hash": pairs.hashes, "n": pairs.counts},
    }
    tables = {
        kind: _write_table(folder, kind, columns[kind]) | {"ceiling": f"{ceiling:x}"}
        for kind, ceiling in zip(
            columns, (users.ceiling, items.ceiling, pairs.ceiling), strict=True
        )
    }
    manifest = {
        "written_by": __version__,
        "options": state.options,
        "log": {name: getattr(summary, name) for name in ("rows", "shape", "columns", "irregular")},
        "moments": asdict(statistics.cells),
        "tables": tables,
        "base": [_settled(folder, file) for file in state.base],
        "delta": [_settled(folder, file) for file in state.delta],
        "ledger": {"inputs": state.inputs, "batch_ids": state.batch_ids, "origins": state.origins},
        "history": state.history,
    }
    draft = Path(folder, f"manifest-{uuid.uuid4().hex}.json")
    draft.write_bytes(encode(manifest))
    _sync(draft)
    _sync(Path(folder))
    draft.replace(Path(folder, MANIFEST))
    _sync(Path(folder))


def _write_table(folder: str, kind: str, columns: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    table = pa.Table.from_arrays([to_arrow(column) for column in columns.values()], list(columns))
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="none", use_dictionary=False, write_statistics=False)
    data, path = sink.getvalue(), Path(folder, f"{kind}-{uuid.uuid4().hex}.parquet")
    path.write_bytes(data)
    _sync(path)
    return {"name": path.name, "sha256": hashlib.sha256(data).hexdigest()}


def _settled(folder: str, file: dict[str, Any]) -> dict[str, Any]:
    if "bytes" in file:
        return file
    _sync(path := Path(folder, file["name"]))
    return file | {"bytes": path.stat().st_size}


def _sync(path: Path) -> None:
    if os.name == "posix" or path.is_file():
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
