"""Every error that streamppm raises on purpose."""

from streamppm_connectors.errors import InputError, StreamPPMError, UsageError

__all__ = ["InputError", "StateError", "StreamPPMError", "UsageError"]


class StateError(StreamPPMError):
    """A saved state or model is damaged, or cannot take what it was given."""
