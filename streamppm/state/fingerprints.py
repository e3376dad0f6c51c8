"""What identifies a file: hashes of its content, and a stamp that says when to hash it again."""

from __future__ import annotations

import hashlib
import os
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from streamppm.errors import InputError
from streamppm_connectors.errors import first_line
from streamppm_connectors.files import LogFile

STILL_SECONDS = 60
# Prefixes of these sizes are hashed too: two texts that share a long one are versions of one file.
MARKS = [4096 << doubling for doubling in range(40)]


def look_at(file: LogFile) -> tuple[list[Any], bool]:
    """The file's stamp, and whether it has been still for a minute."""
    with _readable(file):
        if file.filesystem is not None:
            details = file.filesystem.info(file.path)
            version = details.get("ETag") or details.get("etag") or file.filesystem.ukey(file.path)
            appendable = "mtime" in details and isinstance(details["mtime"], int | float)
            age = time.time() - details["mtime"] if appendable else STILL_SECONDS
            return [file.size, str(version)], age >= STILL_SECONDS
        status = os.stat(file.path)
    is_still = time.time() - status.st_mtime >= STILL_SECONDS and status.st_size == file.size
    return [file.size, status.st_mtime_ns, status.st_ctime_ns], is_still


def digests_of(file: LogFile, sizes: Sequence[int]) -> dict[str, str]:
    """SHA-256, cut to 128 bits, of the whole file and of its prefixes of these ascending sizes."""
    digests, running, done = {}, hashlib.sha256(), 0
    with _readable(file), file.open() as source:
        for size in [*sizes[: bisect_left(sizes, file.size)], file.size]:
            while done < size:
                if not (block := source.read(min(size - done, 1 << 20))):
                    raise OSError("it shrank while it was read")
                running.update(block)
                done += len(block)
            digests[str(size)] = running.hexdigest()[:32]
    return digests


@contextmanager
def _readable(file: LogFile) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or first_line(error)
        raise InputError(f"{file.name} cannot be read: {cause}. Check it, and try again.") from None
