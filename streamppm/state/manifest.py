"""A state in memory, and the manifest that describes it on disk."""

import json
import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from streamppm.accumulators.populations import Populations
from streamppm.accumulators.summary import Summary
from streamppm.errors import StateError, damaged
from streamppm.estimators.drift import Baselines
from streamppm.state.files import Files
from streamppm.state.folder import MANIFEST
from streamppm.state.forgotten import Forgotten
from streamppm.state.history import SavedHistory
from streamppm.state.journal import Journal
from streamppm.state.ledger.entries import Inputs
from streamppm.state.statistics_files import Record
from streamppm.storage.folders import check_manifest
from streamppm_connectors.row_counts import UNDATED

FORMAT = 8
HASH = "streamppm-splitmix64-1"  # names the hashes of text ids, of sampled users and of pairs


@dataclass(frozen=True)
class State:
    options: dict[str, Any]  # as the first update was given them
    summary: Summary
    inputs: Inputs = field(default_factory=Inputs)
    batch_ids: list[str] = field(default_factory=list)
    # A random name for each state that this one was begun as or merged from.
    origins: list[str] = field(default_factory=lambda: [uuid.uuid4().hex])
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)  # Delta's, by their ids
    base: Files = field(default_factory=list)
    delta: Files = field(default_factory=list)  # the cells added since
    journal: Journal = field(default_factory=Journal)  # of those cells
    days: dict[int, Record] = field(default_factory=dict)  # of a window
    wear: float = 0.0  # of a window's running totals
    history: SavedHistory = field(default_factory=SavedHistory)
    baselines: Baselines = field(default_factory=dict)  # the advice when `retrain` was last true
    forgotten: Forgotten = field(default_factory=Forgotten)
    may_be_misread: bool = False  # some of its keys and times, so `migration` guards it
    is_unsaved: bool = False  # opening it has changed it

    def journals(self, first_day: int = UNDATED) -> list[Journal]:
        """Those of its cells, oldest first. Only a window has one for each day."""
        if not (self.summary.scope.window and self.summary.scope.combines):
            return [self.journal]
        days = (day for day in sorted(self.days) if day >= first_day)
        return [Journal(**self.days[day]["journal"]) for day in days]

    @property
    def can_train(self) -> bool:
        """For certain. One without ids can too, if they are all small whole numbers."""
        return self.summary.scope.combines and all(journal.ids for journal in self.journals())

    def with_populations(self, populations: Populations) -> Self:
        return replace(self, summary=self.summary.with_populations(populations))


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
    return document
