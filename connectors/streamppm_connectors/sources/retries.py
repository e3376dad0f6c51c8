"""Tries a remote request again while that may help, and then says what went wrong."""

import time
from collections.abc import Callable
from itertools import count
from typing import TypeVar

from streamppm_connectors.errors import Missing, RemoteError, StreamPPMError, first_line
from streamppm_connectors.urls import public, without_secrets

Answer = TypeVar("Answer")

PAUSES = (0.5, 1, 2, 4)  # seconds between tries
PATIENCE = 45  # seconds, after which no try begins
PASSING_STATUSES = {408, 429, 500, *range(502, 600)}
# By name, since aiohttp and botocore need not be installed.
PASSING_ERRORS = {
    *("ConnectionError", "TimeoutError", "ClientConnectionError", "ClientPayloadError"),
    *("HTTPClientError", "IncompleteReadError"),
}


def retried(url: str, request: Callable[[], Answer]) -> Answer:
    """`request` must be safe to repeat."""
    deadline, tries = time.monotonic() + PATIENCE, count(1)
    while True:
        try:
            return request()
        except StreamPPMError:
            raise
        except Exception as raised:  # each remote file system raises errors of its own
            error, tried = _at_bottom(raised), next(tries)
        pause = _pause_after(error, tried)
        if pause is None or time.monotonic() + pause > deadline:
            raise _explained(url, error, tried)
        time.sleep(pause)


def _at_bottom(error: Exception) -> Exception:
    """fsspec reports any failure of a web server as a missing file: twice, if it has a query."""
    cause = error.__cause__
    if isinstance(error, FileNotFoundError) and isinstance(cause, FileNotFoundError):
        return _at_bottom(cause)
    is_wrapped = isinstance(error, FileNotFoundError) and type(cause).__module__.startswith("aio")
    return cause if is_wrapped and isinstance(cause, Exception) else error


def _is_passing(error: Exception) -> bool:
    kinds = {kind.__name__ for kind in type(error).__mro__}
    return getattr(error, "status", None) in PASSING_STATUSES or bool(kinds & PASSING_ERRORS)


def _pause_after(error: Exception, tries: int) -> float | None:
    if tries > len(PAUSES) or not _is_passing(error):
        return None
    asked = (getattr(error, "headers", None) or {}).get("Retry-After", "")
    return max(PAUSES[tries - 1], int(asked) if asked.isdecimal() else 0)


def _explained(url: str, error: Exception, tries: int) -> RemoteError:
    name, status = public(url), getattr(error, "status", None)
    cause = f"HTTP {status}" if status else without_secrets(first_line(error), url)
    if status in (404, 410) or isinstance(error, FileNotFoundError):
        return Missing(f"{name}: no such file or folder. Check the path.")
    if status in (401, 403) or isinstance(error, PermissionError):
        return RemoteError(
            f"{name}: the server refused access ({cause}). Check your credentials, and that a "
            "signed URL has not expired."
        )
    if any("Timeout" in kind.__name__ for kind in type(error).__mro__):
        cause = "the server does not answer"
    elif type(error).__name__ == "TooManyRedirects":
        cause = "the server redirects without end"
    fix = (
        "Check the address, or try later" if _is_passing(error) else "Check the address and access"
    )
    after = f" in {tries} tries" if tries > 1 else ""
    return RemoteError(f"{name} cannot be read{after}: {cause}. {fix}.")
