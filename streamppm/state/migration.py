"""All that is known of earlier formats. Their manifests are made today's as they open, in memory.

Keys are hashes, and cannot be migrated. A state begun in format 1 or 2 may hold those of bytes that
were taken for text, and times like 20240131 that were taken for epochs. It refuses whatever would
meet them under today's reading.
"""

import gzip
import json
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from streamppm.accumulators.panel import NO_PANEL
from streamppm.engine.sinks import Sink
from streamppm.errors import StateError
from streamppm.state.files import load_bytes, load_table
from streamppm.state.manifest import FORMAT, State
from streamppm.storage.folders import open_table
from streamppm_connectors.cells import Cells
from streamppm_connectors.formats.files import hive_columns
from streamppm_connectors.row_counts import UNDATED, Group, RowCounts
from streamppm_connectors.urls import stored
from streamppm_connectors.values.binary_ids import as_stored_text, is_bytes
from streamppm_connectors.values.ids import id_keys
from streamppm_connectors.values.times import REAL_EPOCHS

MISREAD = "as_format_2"  # the manifest's key for `State.may_be_misread`
MISREADINGS = {  # by the readers' name for what they met
    "byte_ids": "ids stored as bytes for text",
    "digit_dates": "times like 20240131 for epochs",
}
ADVICE_KEYS = ("model", "likelihood", "k", "k_source", "priors", "why", "task", "als")


def migrated(folder: str, manifest: dict[str, Any]) -> dict[str, Any]:
    """It writes nothing: the next update saves the state in today's format."""
    if manifest["format"] == FORMAT:
        return manifest
    lacking: dict[str, Any] = {
        "days": {},
        "wear": 0.0,
        "baselines": {},
        "forgotten": None,
        MISREAD: True,
    }
    new, log = lacking | manifest, manifest["log"]
    if manifest["format"] == 1:
        new["panel"] = NO_PANEL.facts
    counts = RowCounts({Group(*group): rows for *group, rows in log.get("census", [])})
    new["log"] = {"census": [], **log, "rows_by_day": counts.by_day(), "believed_since": UNDATED}
    if new[MISREAD]:  # it met these in its own way, so they are no sign of today's
        new["log"]["irregular"] = {
            k: n for k, n in log["irregular"].items() if k not in MISREADINGS
        }
    new["tables"] = {name: _with_crc(folder, file) for name, file in new["tables"].items()}
    new["ledger"] = _ledger(folder, new["ledger"])
    return new | {"history": _history(folder, manifest), "older_history": None}


def _with_crc(folder: str, file: dict[str, Any]) -> dict[str, Any]:
    if "sha256" not in file:
        return file
    facts, path = dict(file), Path(folder, file["name"])
    open_table(path, facts.pop("sha256")).close(force=True)
    return facts | {"crc32": zlib.crc32(path.read_bytes())}


def _ledger(folder: str, ledger: dict[str, Any]) -> dict[str, Any]:
    """All its entries become recent ones, so that they are indexed and saved afresh."""
    file = ledger.get("older_inputs")
    older = load_table(folder, file)["entry"].to_pylist() if file else []
    entries = dict(enumerate(map(json.loads, older)))
    entries |= {entry.get("number", place): entry for place, entry in enumerate(ledger["inputs"])}
    inputs = [_without_secrets(entry) | {"number": number} for number, entry in entries.items()]
    return {"tables": {}, **ledger, "inputs": inputs, "older_inputs": None}


def _without_secrets(entry: dict[str, Any]) -> dict[str, Any]:
    """A URL was kept whole."""
    path, copy_of = stored(entry["path"]), entry.get("copy_of") and stored(entry["copy_of"])
    new = entry | {"path": path, "copy_of": copy_of}
    if entry["folders"] and "?" in entry["path"]:  # a query's slashes were taken for folders
        new["folders"] = hive_columns(path)
    if copy_of == path:  # it was that very file, signed anew
        new["has_left"] = True
    return new


def _history(folder: str, manifest: dict[str, Any]) -> list[dict[str, Any]]:
    file = manifest.get("older_history")
    lines = gzip.decompress(load_bytes(folder, file)).splitlines() if file else []
    return [
        {"window": None, "change": None, **entry}
        | {"advice": entry["advice"] and dict.fromkeys(ADVICE_KEYS) | entry["advice"]}
        for entry in [*map(json.loads, lines), *manifest["history"]]
    ]


def check_ids(folder: str, state: State, role: str, ids: pa.Array) -> None:
    """Refuses ids that the state may hold under other keys."""
    if state.may_be_misread and is_bytes(ids.type):
        held, old = getattr(state.summary.statistics, f"{role}s"), id_keys(as_stored_text(ids))
        changed = old[old != id_keys(ids)]
        if len(changed) and (held.is_sample or np.isin(changed, held.records["key"]).any()):
            raise _refusal(folder, "byte_ids", f"it would not know these {role}s again")


class IdGuard(Sink):
    """Checks the ids of an update as they are read."""

    def __init__(self, folder: str, state: State) -> None:
        self._folder, self._state = folder, State({}, state.summary, may_be_misread=True)

    def add(self, cells: Cells) -> None:
        assert cells.ids is not None
        for role in ("user", "item"):
            check_ids(self._folder, self._state, role, cells.ids(role))


def guards_for(folder: str, state: State | None) -> list[Sink]:
    return [IdGuard(folder, state)] if state and state.may_be_misread else []


def check_times(folder: str, state: State, ambiguities: Collection[str]) -> None:
    """Of new rows. A date that was taken for an epoch lies outside the years of real ones."""
    if state.may_be_misread and "digit_dates" in ambiguities:
        low, high = (seconds * 10**9 for seconds in REAL_EPOCHS)
        for file in (*state.base, *state.delta):
            times = open_table(Path(folder, file["name"]), None).read(["time"])["time"].to_numpy()
            if ((times < low) | (times > high)).any():
                raise _refusal(folder, "digit_dates", "it could not tell which row is the latest")


def check_merge(folder: str, state: State, other_folder: str, other: State) -> None:
    check_times(folder, state, other.summary.ambiguities)
    if state.may_be_misread and "byte_ids" in other.summary.ambiguities:
        raise _refusal(folder, "byte_ids", f"its ids may not match those of {other_folder}")


def _refusal(folder: str, kind: str, harm: str) -> StateError:
    return StateError(
        f"{folder} was begun by a release that took {MISREADINGS[kind]}, so {harm}. It is as it "
        "was. Build a new state from the logs."
    )
