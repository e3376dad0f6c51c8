"""What the user gave as a log, in parts."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from streamppm_connectors.sources.files import part_of
from streamppm_connectors.sources.frames import parts_of
from streamppm_connectors.sources.listing import FolderFilter, list_files
from streamppm_connectors.sources.part import Part


class Source(NamedTuple):
    name: str  # for messages
    parts: Sequence[Part]


def find_source(given: Any, enter: FolderFilter) -> Source:
    sources = given if isinstance(given, list | tuple) else [given]
    paths = [os.fspath(each) for each in sources if isinstance(each, str | os.PathLike)]
    name = "The log" if not paths else "standard input" if paths[0] == "-" else paths[0]
    name += f" and {len(sources) - 1} more" * (len(sources) > 1)
    if len(paths) == len(sources):
        return Source(name, list(map(part_of, list_files(paths, enter))))
    parts: list[Part] = []
    for each in sources:
        is_path = isinstance(each, str | os.PathLike)
        parts += find_source(each, enter).parts if is_path else parts_of(each)
    return Source(name, parts)
