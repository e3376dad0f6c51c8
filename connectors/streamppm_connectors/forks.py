"""Libraries whose threads a `fork` leaves behind, so that the child waits for them for ever."""

import os

from streamppm_connectors.errors import UsageError

_first_users: dict[str, int] = {}  # process ids, by library


def check_not_forked(library: str, purpose: str) -> None:
    """Call it before each use of the library."""
    if _first_users.setdefault(library, os.getpid()) != os.getpid():
        raise UsageError(
            f"{purpose} needs {library}, which cannot run in a process forked from one that has "
            'used it. Start processes with multiprocessing.get_context("spawn").'
        )
