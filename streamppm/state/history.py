"""A state's estimates. All but the latest lie in a file that an update need not unpack."""

import gzip
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Self

from streamppm.estimators.results import Estimate
from streamppm.state.files import load_bytes, save_bytes

MOST_RECENT = 16


@dataclass(frozen=True)
class SavedHistory(Sequence[dict[str, Any]]):
    recent: list[dict[str, Any]] = field(default_factory=list)
    older: bytes = b""  # JSON Lines, in gzip members
    file: Mapping[str, Any] | None = None  # that holds them

    @classmethod
    def read(cls, folder: str, manifest: Mapping[str, Any]) -> Self:
        file = manifest["older_history"]
        older = load_bytes(folder, file) if file else b""
        return cls(manifest["history"], older, file)

    def save(self, folder: str) -> dict[str, Any]:
        """Returns its keys of the manifest."""
        if len(self.recent) <= MOST_RECENT:
            return {"history": self.recent, "older_history": self.file}
        lines = "".join(json.dumps(entry) + "\n" for entry in self.recent[:-1])
        older = self.older + gzip.compress(lines.encode(), 6)
        file = save_bytes(folder, "history", "jsonl.gz", older)
        return {"history": self.recent[-1:], "older_history": file}

    def __len__(self) -> int:
        return self.recent[-1]["update"] if self.recent else 0

    @cached_property
    def _entries(self) -> list[dict[str, Any]]:
        return [*map(json.loads, gzip.decompress(self.older).splitlines()), *self.recent]

    def __getitem__(self, index: Any) -> Any:
        return self._entries[index]

    def with_entry(self, estimate: Estimate, kind: str) -> Self:
        log, change = estimate.log, estimate.change
        entry = {
            "update": len(self) + 1,
            "kind": kind,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            **{name: getattr(log, name) for name in ("rows", "cells", "users", "items")},
            "models": {
                name: {"k": model.k, "interval": model.interval and asdict(model.interval)}
                for name, model in estimate.models.items()
            },
            "advice": estimate.advice and estimate.advice.to_dict(),
            "window": estimate.window and asdict(estimate.window),
            "change": change
            and {name: getattr(change, name) for name in ("rows", "retrain", "why")},
        }
        return replace(self, recent=[*self.recent, entry])
