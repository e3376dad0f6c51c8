"""The result that Python callers get, and its JSON."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from streamppm.estimators.results import Estimate
from streamppm.version import __version__

SCHEMA = 1


@dataclass(frozen=True, repr=False)
class Result(Estimate):
    """`log`, `zero_filled`, `models`, `advice` and `warnings`, with the fields of the JSON."""

    source: str = ""
    history: tuple[dict[str, Any], ...] = ()  # of a state, for the page

    @staticmethod
    def of(estimate: Estimate, source: str, history: tuple[dict[str, Any], ...] = ()) -> Result:
        return Result(**vars(estimate), source=source, history=history)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        summary = self.summary
        options = asdict(self.options) | {
            **{role: summary.columns.get(role) for role in ("user", "item", "value", "time")},
            "count": summary.counted,
            "repeats": summary.repeats,
            "max_users": summary.max_users,
            "shape": self.options.shape and list(self.options.shape),
        }
        # Where the work ran does not change its result.
        for name in ("threads", "scheduler", "temp_dir"):
            del options[name]
        return {
            "schema": SCHEMA,
            "version": __version__,
            "options": options,
            "log": asdict(self.log),
            "zero_filled": asdict(self.zero_filled),
            "models": {name: asdict(model) for name, model in self.models.items()},
            "advice": self.advice and asdict(self.advice),
            "warnings": [asdict(warning) for warning in self.warnings],
        }

    def to_html(self) -> str:
        """What `--html` writes: one page, which needs no other file."""
        from streamppm.report.html.page import page

        return page(self)

    def _repr_html_(self) -> str:
        from streamppm.report.html.page import fragment

        return fragment(self)

    def __repr__(self) -> str:
        from streamppm.report.terminal import report, warning_lines

        return "\n".join([report(self), *warning_lines(self.warnings)])
