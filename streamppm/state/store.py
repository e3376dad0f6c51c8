"""Reads and writes a state's folder. Replacing the manifest is the one step that commits."""

import os
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from streamppm.accumulators.statistic import Saved, Statistic
from streamppm.accumulators.statistics import REGISTRY, Statistics
from streamppm.accumulators.summary import Summary
from streamppm.engine.cell_files import PLAIN
from streamppm.errors import StateError, damaged
from streamppm.options import Meaning
from streamppm.state.folder import FIRST_UPDATE, LOCK, MANIFEST, is_state
from streamppm.state.manifest import FORMAT, HASH, State, decode
from streamppm.storage.folders import commit, flush, open_table, write_table
from streamppm.version import __version__
from streamppm_connectors.options import Reading
from streamppm_connectors.values.arrays import numbers_of, to_arrow

Read = TypeVar("Read")
LEDGER_KEYS = ("inputs", "tables", "batch_ids", "origins")


def read_state(folder: str) -> State:
    """A whole state, without a lock: if a writer replaces it midway, it is read again."""
    while True:
        data = manifest_bytes(folder)
        try:
            return _load(folder, decode(data, folder))
        except FileNotFoundError as error:
            if manifest_bytes(folder) == data:
                raise damaged(folder, f"{Path(error.filename).name} is missing") from None


def steadily(folders: Sequence[str], read: Callable[[], Read]) -> Read:
    """Tries again if an update replaced a state's cells while they were being read."""
    while True:
        manifests = list(map(manifest_bytes, folders))
        try:
            return read()
        except StateError:
            if list(map(manifest_bytes, folders)) == manifests:
                raise


def manifest_bytes(folder: str) -> bytes:
    try:
        return Path(folder, MANIFEST).read_bytes()
    except OSError as error:
        raise StateError(
            f"{folder} is not a state: {MANIFEST}: {error.strerror}. "
            "Check the path, or make one with `streamppm update`."
        ) from None


def _load(folder: str, manifest: dict[str, Any]) -> State:
    def restored(name: str, empty: Statistic) -> Statistic:
        if name in manifest:
            return empty.restored(Saved(manifest[name], {}))
        facts = dict(manifest["tables"][name])
        file = open_table(Path(folder, facts.pop("name")), facts.pop("sha256"))
        table = file.read(use_threads=False)
        columns = {n: numbers_of(pa.concat_arrays(table[n].chunks)) for n in table.column_names}
        return empty.restored(Saved(facts, columns))

    for file in [*manifest["base"], *manifest["delta"]]:
        if Path(folder, file["name"]).stat().st_size != file["bytes"]:
            raise damaged(folder, f"{file['name']} has changed in size")
    options, log = manifest["options"], manifest["log"]
    meaning = Meaning.of(options).with_columns(log["columns"])
    summary = Summary(
        Statistics.empty(meaning).each(restored),
        log["rows"],
        meaning,
        reading=Reading.of(options),
        shape=tuple(log["shape"]),
        irregular=log["irregular"],
    )
    rest = {key: manifest[key] for key in ("base", "delta", "history", "as_format_2")}
    return State(options, summary, **manifest["ledger"], **rest)


@contextmanager
def writing(folder: str) -> Iterator[State | None]:
    """Waits for the folder's lock, and gives its state. On leaving, unused files are removed."""
    from filelock import FileLock

    path = Path(folder)
    try:
        path.mkdir(parents=True, exist_ok=True)
        names = set(os.listdir(path))
        if not is_state(folder) and any(not name.startswith(".") for name in names):
            raise StateError(
                f"{folder} holds other files, and is no state. The state comes first, then the "
                "logs: name a state, or a new or empty folder."
            )
        if MANIFEST in names and LOCK not in names:
            decode(manifest_bytes(folder), folder)  # leave no lock in someone else's folder
        with FileLock(path / LOCK, preserve_lock_file=True):
            begun = path / FIRST_UPDATE
            if not (path / MANIFEST).exists() and not begun.exists():
                if _our_files(path):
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


def _our_files(path: Path) -> list[str]:
    ours = re.compile(rf"({'|'.join(REGISTRY)}|cells|manifest)-[0-9a-f]{{32}}\.(parquet|json)")
    return list(filter(ours.fullmatch, os.listdir(path) if path.exists() else ()))


def _sweep(path: Path) -> None:
    """Goes by the manifest on disk, so it is right whether or not the commit happened."""
    manifest = (path / MANIFEST).read_text() if (path / MANIFEST).exists() else ""
    for name in _our_files(path):
        if name not in manifest:
            with suppress(OSError):
                (path / name).unlink()


def write_state(folder: str, state: State) -> None:
    summary = state.summary
    manifest: dict[str, Any] = {
        "format": FORMAT,
        "hash": HASH,
        "written_by": __version__,
        "options": state.options
        | {"repeats": summary.meaning.repeats, "spectrum": summary.meaning.spectrum},
        "log": {name: getattr(summary, name) for name in ("rows", "shape", "irregular")}
        | {"columns": summary.meaning.columns},
        "tables": {},
        "base": [_settled(folder, file) for file in state.base],
        "delta": [_settled(folder, file) for file in state.delta],
        "ledger": {name: getattr(state, name) for name in LEDGER_KEYS},
        "as_format_2": state.as_format_2,
        "history": state.history,
    }
    for name, statistic in vars(summary.statistics).items():
        facts, columns = statistic.saved()
        if columns:
            table = pa.Table.from_arrays(list(map(to_arrow, columns.values())), list(columns))
            path = Path(folder, f"{name}-{uuid.uuid4().hex}.parquet")
            manifest["tables"][name] = write_table(path, table, **PLAIN) | facts
        else:
            manifest[name] = facts
    commit(Path(folder, MANIFEST), manifest)


def _settled(folder: str, file: dict[str, Any]) -> dict[str, Any]:
    if "bytes" in file:
        return file
    flush(path := Path(folder, file["name"]))
    return file | {"bytes": path.stat().st_size}
