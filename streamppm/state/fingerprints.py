"""What identifies a file: hashes of its content, and a stamp that says when to hash it again."""

import hashlib
import os
import sys
import time
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from streamppm_connectors.formats.files import LogFile
from streamppm_connectors.formats.streams import MAGIC_BYTES, file_faults, open_stream

STILL_SECONDS = 60
# Prefixes of these sizes are hashed too: two texts that share a long one are versions of one file.
PREFIX_SIZES = [4096 << doubling for doubling in range(40)]


def look_at(file: LogFile) -> tuple[list[Any], bool]:
    """The file's stamp, and whether it has been still for a minute."""
    with file_faults(file.name):
        if file.filesystem is not None:
            details = file.filesystem.info(file.path)
            version = details.get("ETag") or details.get("etag") or file.filesystem.ukey(file.path)
            appendable = isinstance(details.get("mtime"), int | float)  # not an object store
            age = time.time() - details["mtime"] if appendable else STILL_SECONDS
            return [file.size, str(version)], age >= STILL_SECONDS
        status = os.stat(file.path)
    is_still = time.time() - status.st_mtime >= STILL_SECONDS and status.st_size == file.size
    return [file.size, status.st_mtime_ns, status.st_ctime_ns], is_still


def digests_of(file: LogFile, sizes: Sequence[int]) -> dict[str, str]:
    """SHA-256, cut to 128 bits, of the content and of its prefixes of these ascending sizes.

    The content is what the file unpacks to, since log rotation compresses files already read.
    """
    digests, running, done = {}, hashlib.sha256(), 0
    with file_faults(file.name), file.open() as raw, ExitStack() as stack:
        stream = open_stream(file.name, raw, raw.read(MAGIC_BYTES), None, stack)
        end = file.size if stream.plain else sys.maxsize
        for size in [*sizes[: bisect_left(sizes, end)], end]:
            while done < size and (block := stream.read(min(size - done, 1 << 20))):
                running.update(block)
                done += len(block)
            digests[str(done)] = running.hexdigest()[:32]
            if done < size:
                break
    return digests
