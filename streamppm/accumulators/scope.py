"""What a log's statistics are of. It cannot change once they are gathered."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from streamppm.errors import InputError
from streamppm.options import COMBINING, ScanOptions
from streamppm_connectors.options import NO_TIME, flag
from streamppm_connectors.reading import is_placeholder, simplified

RELAXATIONS = {("repeats", "check", "keep"), ("spectrum", True, False)}


@dataclass(frozen=True, kw_only=True)
class Scope(ScanOptions):
    """The options of a scan, once the log has shown its columns."""

    columns: Mapping[str, str]  # by role

    @classmethod
    def settled(cls, options: ScanOptions, columns: Mapping[str, str]) -> Self:
        repeats = options.repeats or ("check" if "value" in columns else "sum")
        return cls(**replace(options, repeats=repeats).values(), columns=columns)

    @property
    def counted(self) -> bool:
        return "value" not in self.columns

    @property
    def combines(self) -> bool:
        return self.repeats in COMBINING

    @property
    def keeps_time(self) -> bool:
        """Whether its cells do. A window has no use for a time once it has the day."""
        return "time" in self.columns and (self.repeats == "last" or not self.window)

    @property
    def needs_time(self) -> bool:
        """If not, only the trend reads one, and a later call may name another column."""
        return self.repeats == "last" or self.window is not None

    def without_segments(self) -> Self:
        columns = {role: name for role, name in self.columns.items() if role != "by"}
        return replace(self, by=None, columns=columns)

    def confirmed_by(self, given: ScanOptions, place: str) -> Self:
        """Refuses the options in `given` that contradict it, unless they only ask for less."""
        ours, accepted = self.values() | {"count": self.counted}, {}
        for name, value in given.given().items():
            is_same = value == ours[name] or self._is_its_column(name, value)
            is_free = name == "time" and not self.needs_time
            if is_same or is_free or (name, ours[name], value) in RELAXATIONS:
                accepted[name] = value
            else:
                built = self.columns.get(name) or ours[name]
                how = f"with {flag(name)} {built}" if built else f"without {flag(name)}"
                asked = flag(name) if value is True else f"{flag(name)} {value}"
                raise InputError(
                    f"{place} was built {how}, and cannot change to {asked}. Leave the option out, "
                    "or build a new one."
                )
        return replace(self, **accepted)

    def _is_its_column(self, role: str, asked: Any) -> bool:
        if (column := self.columns.get(role)) is None:
            return (role, asked) == ("time", NO_TIME)
        return simplified(column) in (simplified(asked), f"column{asked}")

    def joined_with(self, other: Self, both: str) -> Self:
        """The scope of two logs as one. Refuses two whose statistics do not mean the same."""

        def name_of(role: str, each: Self) -> object:
            is_unnamed = any(is_placeholder(one.columns.get(role, "")) for one in (self, other))
            return role in each.columns and (is_unnamed or simplified(each.columns[role]))

        ours, theirs = (
            {
                "--repeats": "check" if each.repeats == "keep" else each.repeats,
                "--count": each.counted,
                "--value": name_of("value", each),
                "--by": name_of("by", each) or None,
                "--window": each.window,
                "--where": each.where,
                "--max-users": each.max_users,
                "having a time column": "time" in each.columns,
            }
            for each in (self, other)
        )
        for name in (name for name in ours if ours[name] != theirs[name]):
            raise InputError(
                f"{both} differ in {name} ({ours[name]} and {theirs[name]}), so they cannot be "
                "merged. Build them with the same options."
            )
        repeats = "keep" if other.repeats == "keep" else self.repeats
        return replace(self, repeats=repeats, spectrum=self.spectrum or other.spectrum)
