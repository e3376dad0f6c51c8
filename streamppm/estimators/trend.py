"""How fast items' exposure fades, and how often users come back to an item."""

from dataclasses import dataclass

COMMON_RETURNS = 0.2


@dataclass(frozen=True)
class Trend:
    half_life_days: float | None  # None if all-time popularity predicts as well
    gain: float  # over all-time popularity, in nats a click
    returning: float  # the share of the latest pairs that their users already had

    @property
    def repeats_are_common(self) -> bool:
        """So that lists should hold items that the user has."""
        return self.returning >= COMMON_RETURNS

    def to_dict(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in ("half_life_days", "gain", "returning")}
