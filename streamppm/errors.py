"""Every error that streamppm raises on purpose."""

from streamppm_connectors.errors import InputError, StreamPPMError, UsageError

__all__ = ["InputError", "StateError", "StreamPPMError", "UsageError", "damaged"]


class StateError(StreamPPMError):
    """A saved state or model is damaged, or cannot take what it was given."""


def damaged(place: str, cause: str) -> StateError:
    return StateError(f"{place} is damaged: {cause}. Restore it from a copy, or build it again.")
