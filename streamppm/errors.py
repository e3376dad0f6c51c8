"""Every error that streamppm raises on purpose."""

import os
import re

from streamppm_connectors.errors import InputError, StreamPPMError, UsageError

__all__ = ["InputError", "StateError", "StreamPPMError", "UsageError", "damaged", "local_path"]


class StateError(StreamPPMError):
    """A saved state or model is damaged, or cannot take what it was given."""


def damaged(place: str, cause: str) -> StateError:
    return StateError(f"{place} is damaged: {cause}. Restore it from a copy, or build it again.")


def local_path(path: str | os.PathLike[str], what: str) -> str:
    """Refuses a URL, of whose two slashes pathlib leaves one. A single letter is a drive."""
    if re.match(r"([\w+]+::)*[a-zA-Z][\w+]+:[/\\]", text := os.fspath(path)):
        raise UsageError(f"{what} cannot be a URL. Give a local path, and copy to or from there.")
    return text
