"""Every error that streamppm raises on purpose, and the warnings that it reports."""

import os
from dataclasses import dataclass

from streamppm_connectors.errors import InputError, StreamPPMError, UsageError
from streamppm_connectors.urls import URL_START

__all__ = ["InputError", "StreamPPMError", "UsageError"]


@dataclass(frozen=True)
class RunWarning:
    """Its code is for users' programs. Nothing here decides by one."""

    code: str
    message: str


class StateError(StreamPPMError):
    """A saved state or model is damaged, or cannot take what it was given."""


def damaged(place: str, cause: str) -> StateError:
    return StateError(f"{place} is damaged: {cause}. Restore it from a copy, or build it again.")


def no_scratch(folder: str, cause: object) -> InputError:
    return InputError(
        f"Scratch files cannot be kept in {folder}: {cause}. "
        "Give a --temp-dir that may be written and has room."
    )


def local_path(path: str | os.PathLike[str], what: str) -> str:
    if URL_START.match(text := os.fspath(path)):
        raise UsageError(f"{what} cannot be a URL. Give a local path, and copy to or from there.")
    return text
