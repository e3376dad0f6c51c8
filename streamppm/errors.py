"""Every error that streamppm raises on purpose."""

import os

from streamppm_connectors.errors import InputError, StreamPPMError, UsageError
from streamppm_connectors.urls import URL_START

__all__ = ["InputError", "StateError", "StreamPPMError", "UsageError", "damaged", "local_path"]


class StateError(StreamPPMError):
    """A saved state or model is damaged, or cannot take what it was given."""


def damaged(place: str, cause: str) -> StateError:
    return StateError(f"{place} is damaged: {cause}. Restore it from a copy, or build it again.")


def local_path(path: str | os.PathLike[str], what: str) -> str:
    if URL_START.match(text := os.fspath(path)):
        raise UsageError(f"{what} cannot be a URL. Give a local path, and copy to or from there.")
    return text
