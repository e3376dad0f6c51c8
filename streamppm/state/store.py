"""Reads and writes a state's folder. Replacing the manifest is the one step that commits."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from streamppm.accumulators.scope import Scope
from streamppm.accumulators.statistics import REGISTRY, Statistics
from streamppm.accumulators.summary import Summary
from streamppm.errors import StateError, damaged
from streamppm.options import Assumptions, ScanOptions
from streamppm.state.files import expecting_files
from streamppm.state.folder import FIRST_UPDATE, LOCK, MANIFEST, is_state
from streamppm.state.forgotten import Forgotten
from streamppm.state.history import SavedHistory
from streamppm.state.journal import Journal
from streamppm.state.ledger.entries import Inputs
from streamppm.state.manifest import FORMAT, HASH, State, decode
from streamppm.state.migration import MISREAD, migrated, warnings_of
from streamppm.state.statistics_files import Record, load_statistics, names_in, save_statistics
from streamppm.storage.access import OWNER_ONLY, create
from streamppm.storage.folders import commit, locked
from streamppm.version import __version__
from streamppm_connectors.options import Reading
from streamppm_connectors.row_counts import SKIPPED, Group, RowCounts, date_of, day_of

Read = TypeVar("Read")
LOG_KEYS = ("rows", "shape", "believed_since")
LEDGER_KEYS = ("tables", "batch_ids", "origins")
PLAIN_KEYS = ("base", "delta", "wear", "baselines")
OTHER_FILES = ("cells", "rows", "ids", "manifest", "inputs", "history", "forgotten")


def read_state(folder: str) -> State:
    """A whole state, without a lock: if a writer replaces it midway, it is read again."""
    return steadily([folder], lambda: _load(folder))


def steadily(folders: Sequence[str], read: Callable[[], Read]) -> Read:
    """Tries again if an update replaced a state's files while they were being read."""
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


def _load(folder: str) -> State:
    with expecting_files(folder):
        manifest = migrated(folder, saved := decode(manifest_bytes(folder), folder))
    days = {day_of(date): record for date, record in manifest["days"].items()}
    options, log, ledger = manifest["options"], manifest["log"], manifest["ledger"]
    scope = Scope.settled(ScanOptions.of(options), log["columns"])
    summary = Summary(
        Statistics.empty(scope),
        log["rows"],
        scope,
        Assumptions(task=options.get("task")),
        Reading.of(options),
        shape=tuple(log["shape"]),
        skipped=Counter({kind: n for kind, n in log["irregular"].items() if kind in SKIPPED}),
        ambiguities=Counter(
            {kind: n for kind, n in log["irregular"].items() if kind not in SKIPPED}
        ),
        counts=RowCounts({Group(*group): rows for *group, rows in log["census"]}),
        rows_by_day=Counter(dict(log["rows_by_day"])),
        believed_since=log["believed_since"],
        about_files=warnings_of(log["irregular"]),
        default_tasks=options.get("default_tasks", {}),
    )
    state = State(
        options,
        summary.with_populations(load_statistics(folder, manifest, scope)),
        Inputs(ledger["inputs"], ledger["older_inputs"], folder),
        journal=Journal(**manifest["journal"]),
        days=days,
        history=SavedHistory.read(folder, manifest),
        forgotten=Forgotten.read(folder, manifest["forgotten"]),
        may_be_misread=manifest[MISREAD],
        is_unsaved=manifest is not saved,
        **{key: ledger[key] for key in LEDGER_KEYS},
        **{key: manifest[key] for key in PLAIN_KEYS},
    )
    _check_unread_files(folder, state)
    return state


def _check_unread_files(folder: str, state: State) -> None:
    """Their content is checked when they are read, which may be weeks on."""
    days, journals = state.days.values(), state.journals()
    cells = [state.base, state.delta, *(day.get("cells", []) for day in days)]
    ids = (file["name"] for journal in journals for file in journal.id_files)
    with expecting_files(folder):
        for file in chain(*cells, *(journal.rows for journal in journals)):
            if Path(folder, file["name"]).stat().st_size != file["bytes"]:
                raise damaged(folder, f"{file['name']} has changed in size")
        for name in chain(ids, *map(names_in, days)):
            Path(folder, name).stat()


@contextmanager
def writing(folder: str) -> Iterator[State | None]:
    """Waits for the folder's lock, and gives its state. On leaving, unused files are removed."""
    path = Path(folder)
    try:
        path.mkdir(OWNER_ONLY, parents=True, exist_ok=True)
        names = set(os.listdir(path))
        if not is_state(folder) and any(not name.startswith(".") for name in names):
            raise StateError(
                f"{folder} holds other files, and is no state. The state comes first, then the "
                "logs: name a state, or a new or empty folder."
            )
        if MANIFEST in names and LOCK not in names:
            decode(manifest_bytes(folder), folder)  # leave no lock in someone else's folder
        with locked(path / LOCK):
            begun = path / FIRST_UPDATE
            if not (path / MANIFEST).exists() and not begun.exists():
                if _our_files(path):
                    raise damaged(folder, f"{MANIFEST} is missing")
                create(begun).close()  # tells what a crash left from a state that lost its manifest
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
    kinds = "|".join([*REGISTRY, *OTHER_FILES])
    ours = re.compile(rf"({kinds})-[0-9a-f]{{32}}\.(parquet|bin|json|jsonl\.gz)")
    return list(filter(ours.fullmatch, os.listdir(path) if path.exists() else ()))


def _sweep(path: Path) -> None:
    """Goes by the manifest on disk, so it is right whether or not the commit happened."""
    manifest = (path / MANIFEST).read_text("utf-8") if (path / MANIFEST).exists() else ""
    for name in set(_our_files(path)).difference(re.findall(r'"name": "([^"]+)"', manifest)):
        with suppress(OSError):
            (path / name).unlink()


def write_state(folder: str, state: State, statistics: Record | None = None) -> None:
    """`statistics` names their files, if they have been saved already."""
    summary = state.summary
    counts = [[*group, rows] for group, rows in summary.counts.items()]
    manifest: dict[str, Any] = {
        "format": FORMAT,
        "hash": HASH,
        "written_by": __version__,
        "options": state.options
        | {"repeats": summary.scope.repeats, "spectrum": summary.scope.spectrum}
        | {"missing": summary.reading.missing}
        | {"task": summary.assumptions.task, "default_tasks": summary.default_tasks},
        "log": {name: getattr(summary, name) for name in LOG_KEYS}
        | {"columns": summary.scope.columns, "census": counts}
        | {"irregular": summary.skipped + summary.ambiguities}
        | {"rows_by_day": sorted(summary.rows_by_day.items())},
        **(statistics or save_statistics(folder, summary.populations)),
        "journal": vars(state.journal),
        "days": {date_of(day): state.days[day] for day in sorted(state.days)},
        "ledger": state.inputs.save(folder) | {key: getattr(state, key) for key in LEDGER_KEYS},
        **state.history.save(folder),
        "forgotten": state.forgotten.save(folder),
        MISREAD: state.may_be_misread,
        **{key: getattr(state, key) for key in PLAIN_KEYS},
    }
    commit(Path(folder, MANIFEST), manifest)
