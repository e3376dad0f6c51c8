"""The options that say how to read a log."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from streamppm_connectors.errors import UsageError, quoted


def option(group: str, metavar: str | None, help: str, default: Any = None) -> Any:
    """A dataclass field that carries its own help. A metavar such as `a|b` lists the choices."""
    return field(default=default, metadata={"group": group, "metavar": metavar, "help": help})


@dataclass(frozen=True, kw_only=True)
class Reading:
    user: str | None = option("Columns", "COLUMN", "The user's column: a name, or a position.")
    item: str | None = option("Columns", "COLUMN", "The item's column.")
    value: str | None = option("Columns", "COLUMN", "The rating's or count's column.")
    time: str | None = option("Columns", "COLUMN", "The time's column, for --repeats last.")
    count: bool = option("Columns", None, "Count each row as 1, and read no value.", False)
    sep: str | None = option("Reading", "TEXT", "The separator, such as ';', tab or space.")
    encoding: str | None = option("Reading", "NAME", "The text's encoding, such as utf-16.")
    skip_rows: int = option("Reading", "N", "Lines to skip at the top of each file.", 0)
    decimal_comma: bool = option("Reading", None, "Numbers are written 1.234,5.", False)
    decimal_point: bool = option("Reading", None, "Numbers are written 1,234.5.", False)
    no_header: bool = option("Reading", None, "The first row is data.", False)
    where: str | None = option("Reading", "SQL", "Keep the rows that match: 'Quantity > 0'.")
    bad_rows: str = option("Reading", "error|skip", "What to do at an unreadable row.", "error")

    def __post_init__(self) -> None:
        for role in ("user", "item", "value", "time"):
            if getattr(self, role) is not None:
                object.__setattr__(self, role, str(getattr(self, role)))
        if self.count and self.value is not None:
            raise UsageError("--count and --value contradict each other. Give one of them.")
        if self.decimal_comma and self.decimal_point:
            raise UsageError("Give one of --decimal-comma and --decimal-point, not both.")
        if self.sep is not None and (not self.sep or set(self.sep) & set('"\r\n')):
            raise UsageError(f"--sep cannot be {quoted(self.sep)}. Give the text between fields.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except LookupError:
                raise UsageError(
                    f"--encoding {quoted(self.encoding)} is unknown. Try utf-16 or cp1252."
                ) from None

    @property
    def needs_time(self) -> bool:
        return False
