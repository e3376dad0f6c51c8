"""Arrays that are too large for memory, mapped from files."""

import errno
import mmap
import tempfile
from collections.abc import Iterable
from contextvars import ContextVar
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamppm.errors import InputError, no_scratch
from streamppm_connectors.errors import first_line

# Where nameless files go. An open scratch folder names its own disk, and else it is the system's.
NAMELESS_FOLDER = ContextVar[str | None]("nameless_folder", default=None)


def mapped(file: IO[bytes], kind: DTypeLike) -> NDArray[Any]:
    """It stays valid when the file is closed or removed."""
    return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), kind)


def in_nameless_file(pieces: Iterable[NDArray[Any]], kind: DTypeLike) -> NDArray[Any]:
    """The pieces as one array. The system removes the file with it, even after a crash."""
    folder = NAMELESS_FOLDER.get() or tempfile.gettempdir()
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.writelines(piece.view(np.uint8).data for piece in pieces)
            file.flush()
            return mapped(file, kind) if file.tell() else np.empty(0, kind)
    except OSError as error:
        if error.errno == errno.EMFILE:
            raise InputError(
                "Too many files are open: each segment with very many users needs a few. Raise "
                "the limit with `ulimit -n`."
            ) from None
        raise no_scratch(folder, first_line(error)) from None


def release(array: NDArray[Any]) -> None:
    """The pages of a mapped array that were read stop counting as this process's memory."""
    memory = getattr(array.base, "obj", None)
    if isinstance(memory, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        memory.madvise(mmap.MADV_DONTNEED)
