"""A state in memory, and the manifest that describes it on disk."""

import json
import uuid
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from streamppm.accumulators.panel import NO_PANEL
from streamppm.accumulators.summary import Summary
from streamppm.errors import StateError, damaged
from streamppm.estimators.results import Estimate
from streamppm.state.folder import MANIFEST
from streamppm.storage.folders import check_manifest

FORMAT = 3
FORMAT_2_READINGS = {  # by the readers' name for what they met
    "byte_ids": "ids stored as bytes for text, which joins a few and parts a UUID from its text",
    "digit_dates": "times like 20240131 for epochs, which are in order only among themselves",
}
HASH = "streamppm-splitmix64-1"  # names the hashes of text ids, of sampled users and of pairs


@dataclass(frozen=True)
class State:
    options: dict[str, Any]  # as the first update was given them
    summary: Summary
    inputs: list[dict[str, Any]] = field(default_factory=list)
    batch_ids: list[str] = field(default_factory=list)
    # A random name for each state that this one was begun as or merged from.
    origins: list[str] = field(default_factory=lambda: [uuid.uuid4().hex])
    base: list[dict[str, Any]] = field(default_factory=list)  # files of combined cells
    delta: list[dict[str, Any]] = field(default_factory=list)  # and of those added since
    history: list[dict[str, Any]] = field(default_factory=list)
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)  # Delta's, by their ids
    as_format_2: bool = False  # begun before format 3, whose keys and times differ in places

    def recorded(self, estimate: Estimate, kind: str) -> Self:
        """With the estimate added to its history."""
        log, advice = estimate.log, estimate.advice
        entry = {
            "update": len(self.history) + 1,
            "kind": kind,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            **{name: getattr(log, name) for name in ("rows", "cells", "users", "items")},
            "models": {
                name: {"k": model.k, "interval": model.interval and asdict(model.interval)}
                for name, model in estimate.models.items()
            },
            "advice": advice
            and {"model": advice.model, "k": advice.k, "k_source": advice.k_source},
        }
        return replace(self, history=[*self.history, entry])


def decode(data: bytes, folder: str) -> dict[str, Any]:
    try:
        document: dict[str, Any] = json.loads(data)
        version = document["format"]
        if version > FORMAT:
            raise StateError(
                f"{folder} is a state of format {version}, written by a newer streamppm; this one "
                f"reads up to format {FORMAT}. Upgrade streamppm."
            )
        check_manifest(Path(folder, MANIFEST), document)
        if document["hash"] != HASH:
            raise StateError(
                f"{folder} was built with the hash {document['hash']!r}, and this streamppm knows "
                f"only {HASH!r}, so its ids would not match. Upgrade streamppm, or build it again."
            )
    except (ValueError, TypeError, KeyError):
        raise damaged(folder, f"{MANIFEST} is not a state's manifest") from None
    if version < 2:
        document["panel"] = NO_PANEL.facts
    if version < 3:
        document["as_format_2"] = True
    return document
