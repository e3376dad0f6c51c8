"""All that is known of earlier formats. Their manifests are made today's as they open, in memory.

Keys are hashes, and cannot be migrated. A state begun in format 1 or 2 may hold those of bytes that
were taken for text, and times like 20240131 that were taken for epochs. It refuses whatever would
meet them under today's reading, and every state notes whether it holds such, for a merge.

What only the logs or the cells can give is made up for when they are read, even in a state that
has since been saved in today's format.
"""

import gzip
import json
import zlib
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamppm.accumulators.panel import NO_PANEL
from streamppm.accumulators.summary import Summary
from streamppm.accumulators.timeline import NOT_KEPT
from streamppm.engine.copies.sink import FingerprintSink, Sighting
from streamppm.engine.sinks import Sink
from streamppm.errors import InputError, RunWarning, StateError
from streamppm.state.files import load_bytes, load_table
from streamppm.state.journal import LOST, TIMELESS, Journal
from streamppm.state.ledger.entries import NO_FINGERPRINT, keys_of_ends, names_of
from streamppm.state.ledger.plan import Plan
from streamppm.state.manifest import FORMAT, State
from streamppm.storage.folders import open_table
from streamppm_connectors.cells import Cells
from streamppm_connectors.options import EPOCHS, NO_TIME
from streamppm_connectors.reading import (
    REAL_EPOCHS,
    TIME_FORM,
    Log,
    ReadResult,
    as_stored_text,
    hive_columns,
    id_keys,
    is_bytes,
    spelled,
)
from streamppm_connectors.row_counts import UNDATED, Group, RowCounts
from streamppm_connectors.urls import stored
from streamppm_native.arrays import plain

MISREAD = "as_format_2"  # the manifest's key for `State.may_be_misread`
MISREADINGS = {  # by their names among a summary's ambiguities
    "byte_ids": "ids stored as bytes for text",
    "digit_dates": "times like 20240131 for epochs",
}
ADVICE_KEYS = ("model", "likelihood", "k", "k_source", "priors", "why", "task", "als")
ROUNDED = (
    "Some ids are floats too large to be exact, or written like 1.23E+11, so different ids may "
    "have become one. Export ids as text or integers."
)
UNCOUNTED = "the count of rows, since the state did not always note whose rows it combined"


def migrated(folder: str, manifest: dict[str, Any]) -> dict[str, Any]:
    """It writes nothing: the next update saves the state in today's format."""
    if manifest["format"] == FORMAT:
        return manifest
    new = manifest if manifest["format"] >= 7 else _as_format_7(folder, manifest)
    days = {date: _with_reserve(record) for date, record in new["days"].items()}
    return _with_reserve(new) | {"days": days}


def _with_reserve(record: dict[str, Any]) -> dict[str, Any]:
    """It begins as the panel, and so is read from the panel's files."""

    def doubled(by_name: dict[str, Any]) -> dict[str, Any]:
        return by_name | {"reserve": by_name["panel"]} if "panel" in by_name else by_name

    files = {kind: doubled(record[kind]) for kind in record.keys() & {"tables", "segments"}}
    return doubled(record) | files


def _as_format_7(folder: str, manifest: dict[str, Any]) -> dict[str, Any]:
    new = manifest if manifest["format"] >= 5 else _as_format_5(folder, manifest)
    if manifest["format"] < 6:
        days = {date: _without_times(record) for date, record in new["days"].items()}
        new = _without_times(new) | {"days": days}
    times = TIMELESS if new["options"].get("time") == NO_TIME else LOST
    unkept = {"journal": vars(Journal(times, ids=None))}
    days = {date: day | unkept if "cells" in day else day for date, day in new["days"].items()}
    # It took NA for an id, and any number for an epoch.
    as_begun = {"missing": [""], "time_format": EPOCHS if "time" in new["log"]["columns"] else None}
    return new | unkept | {"days": days, "options": new["options"] | as_begun}


def _without_times(record: dict[str, Any]) -> dict[str, Any]:
    return {"segments": {}, **record, "timeline": NOT_KEPT.saved().facts}


def _as_format_5(folder: str, manifest: dict[str, Any]) -> dict[str, Any]:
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
    inputs = [_entry(entry) | {"number": number} for number, entry in entries.items()]
    return {"tables": {}, **ledger, "inputs": inputs, "older_inputs": None}


def _entry(entry: dict[str, Any]) -> dict[str, Any]:
    """It may lack its fingerprints, and a URL was kept whole."""
    path, copy_of = stored(entry["path"]), entry.get("copy_of") and stored(entry["copy_of"])
    new = {"print": None, "ends": None} | entry | {"path": path, "copy_of": copy_of}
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


def warnings_of(irregular: Collection[str]) -> list[RunWarning]:
    """Of rows that are refused today."""
    return [RunWarning("rounded_ids", ROUNDED)] if "rounded" in irregular else []


def lacks_its_panel(summary: Summary) -> bool:
    """Format 1 had none. The cells can give it."""
    return summary.scope.spectrum and summary.scope.combines and not summary.statistics.panel.limit


def unerasable(summary: Summary, rows_in_cells: int) -> list[str]:
    """Before format 5, most cells did not say how many rows went into them."""
    return [UNCOUNTED] if summary.scope.combines and rows_in_cells < summary.rows else []


def learn_missing_ends(plan: Plan, log: Log) -> None:
    """Reads again the files that a new one most likely goes on from, if their ends are unknown."""
    new = {each.file.path for each in plan.assignments.values()}
    paths = [one for one, next_one in pairwise(plan.listed) if next_one in new and one not in new]
    for entry in () if plan.by_path else [*map(plan.inputs.at, paths), plan.inputs.newest]:
        if not (entry and "ends" in entry.unknown and entry.versions) or entry.waiting:
            continue
        if entry not in plan.assignments and (part := plan.as_read(entry).part):
            (sink := FingerprintSink([part.origin])).open()
            with suppress(InputError):
                log.read_again(part, sink.add)
                entry.ends = sink.close(1).get(part.origin, Sighting()).ends
                entry.unknown -= {"ends"}
                plan.inputs.index({entry: keys_of_ends(entry.ends)})


def give_up_vanished(plan: Plan) -> list[RunWarning]:
    """Warns once of the files that have gone without a fingerprint."""
    gone = [entry for entry in plan.inputs.having([NO_FINGERPRINT]) if not plan.is_in_place(entry)]
    for entry in gone:
        entry.unknown -= {"print"}
    message = (
        f"The state has no fingerprint of the rows of {names_of(each.path for each in gone)}, now "
        "gone. If they were compacted into a file that was read just now, they count twice."
    )
    return [RunWarning("overlapping_file", message)] if gone else []


def check_ids(folder: str, state: State, role: str, ids: pa.Array) -> None:
    """Refuses ids that the state may hold under other keys."""
    if state.may_be_misread and is_bytes(ids.type):
        held, old = getattr(state.summary.statistics, f"{role}s"), id_keys(as_stored_text(ids))
        changed = old[old != id_keys(ids)]
        if len(changed) and (held.is_sample or held.holds(changed).any()):
            raise _refusal(folder, "byte_ids", f"it would not know these {role}s again")


class Guard(Sink):
    """Checks the ids of an update as they are read."""

    met_bytes = False  # that are not plainly text

    def __init__(self, folder: str, state: State | None) -> None:
        self._folder, self._state = folder, None
        if state and state.may_be_misread:  # less its ledger, which workers have no use for
            self._state = State({}, state.summary, may_be_misread=True)

    def add(self, cells: Cells) -> None:
        assert cells.ids is not None
        for role in ("user", "item"):
            if is_bytes((ids := cells.ids(role)).type):
                self.met_bytes = self.met_bytes or not spelled(plain(ids)).equals(
                    as_stored_text(ids)
                )
                if self._state:
                    check_ids(self._folder, self._state, role, ids)

    def close(self, shards: int) -> bool:
        return self.met_bytes

    def collect(self, pieces: list[bool]) -> None:
        self.met_bytes = any(pieces)

    def misreadable(self, result: ReadResult) -> Counter[str]:
        """What the update has met of the MISREADINGS."""
        met_digits = any(
            "time" in facts["columns"]
            and facts.get(TIME_FORM + facts["columns"]["time"]) == "digits"
            for facts in result.learned.values()
        )
        return Counter(byte_ids=int(self.met_bytes), digit_dates=int(met_digits))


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
