"""A state in memory, and the manifest that describes it on disk."""

from __future__ import annotations

import hashlib
import json
import uuid
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from streamppm.accumulators.summary import Summary
from streamppm.errors import StateError
from streamppm.estimators.results import Estimate
from streamppm.options import Options, flag
from streamppm_connectors.schema.names import simplified

FORMAT = 1
HASH = "streamppm-splitmix64-1"  # names the hashes of text ids, of sampled users and of pairs
# These decide what the statistics mean. The other reading options only say how a file is written.
FIXED = ("user", "item", "value", "time", "count", "where", "repeats", "max_users")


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

    def settle(self, given: Options, folder: str) -> Options:
        """The state's options, with those of `given` that do not contradict them."""
        summary, stored = self.summary, dict(self.options)
        ours = stored | {"count": summary.counted, "repeats": summary.repeats}
        for name, value in given.given("Columns", "Reading", "Repeats", "Resources").items():
            relaxes = (ours.get(name), value) == ("check", "keep")
            if name not in FIXED or value == ours.get(name) or relaxes:
                stored[name] = value
            elif not self._is_its_column(name, value):
                built = summary.columns.get(name) or ours.get(name)
                how = f"with {flag(name)} {built}" if built else f"without {flag(name)}"
                raise StateError(
                    f"{folder} was built {how}, and cannot change to "
                    f"{flag(name)}{f' {value}' * (value is not True)}. Leave the option out, or "
                    "build a new state."
                )
        if given.decimal_comma or given.decimal_point:
            stored |= {"decimal_comma": given.decimal_comma, "decimal_point": given.decimal_point}
        return Options.of(stored | given.given("Model"))

    def _is_its_column(self, role: str, asked: Any) -> bool:
        if role == "time" and self.summary.repeats != "last":
            return True
        column = self.summary.columns.get(role)
        return column is not None and simplified(column) in (simplified(asked), f"column{asked}")

    def recorded(self, estimate: Estimate, kind: str) -> State:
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


def options_to_store(options: Options) -> dict[str, Any]:
    stored = options.given("Columns", "Reading", "Repeats")
    return stored | ({"max_users": options.max_users} if options.max_users else {})


def encode(document: dict[str, Any]) -> bytes:
    document = {"format": FORMAT, "hash": HASH, **document}
    return json.dumps({**document, "checksum": _checksum(document)}, allow_nan=False).encode()


def decode(data: bytes, folder: str) -> dict[str, Any]:
    try:
        document: dict[str, Any] = json.loads(data)
        version = document["format"]
        if version > FORMAT:
            raise StateError(
                f"{folder} is a state of format {version}, written by a newer streamppm; this one "
                f"reads up to format {FORMAT}. Upgrade streamppm."
            )
        if document.pop("checksum") != _checksum(document):
            raise damaged(folder, "manifest.json does not match its checksum")
    except (ValueError, TypeError, KeyError):
        raise damaged(folder, "manifest.json is not a state's manifest") from None
    return document


def _checksum(document: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def damaged(folder: str, cause: str) -> StateError:
    return StateError(f"{folder} is damaged: {cause}. Restore it from a copy, or build it again.")
