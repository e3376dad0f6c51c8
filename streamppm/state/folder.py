"""Tells a state's folder from a log's."""

import os
from typing import Any

from streamppm.errors import InputError
from streamppm_connectors.sources.source import Source, find_source

MANIFEST, LOCK, FIRST_UPDATE = "manifest.json", "streamppm.lock", "first-update"


def is_state(path: str) -> bool:
    """A state's folder is known by its manifest or, before its first commit, by its lock."""
    return any(os.path.isfile(os.path.join(path, name)) for name in (MANIFEST, LOCK))


def find_log(source: Any) -> Source:
    """The parts of a log, which may have a state kept beside its files."""

    def enter(folder: str, is_named: bool) -> bool:
        if is_named and is_state(folder):
            raise InputError(f"{folder} is a saved state, not a log. Give it alone, to estimate.")
        return not os.path.exists(os.path.join(folder, LOCK))

    return find_source(source, enter)
