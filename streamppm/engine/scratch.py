"""A folder for files that tasks hand to each other: local, shared, or behind a URL."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, Self, cast

from streamppm.errors import InputError
from streamppm_connectors.errors import first_line


@dataclass(frozen=True)
class SharedFolder:
    folder: str
    filesystem: Any = None  # fsspec's, for a URL

    def new_name(self, kind: str, suffix: str = "") -> str:
        """Never the same twice, so a task that runs twice does not disturb its first run."""
        return f"{kind}-{uuid.uuid4().hex}{suffix}"

    def open(self, name: str, mode: str) -> IO[bytes]:
        path = f"{self.folder}/{name}"
        if self.filesystem is None:
            return open(path, mode)
        return cast(IO[bytes], self.filesystem.open(path, mode, cache_type="none"))

    def remove(self, name: str) -> None:
        (self.filesystem.rm_file if self.filesystem else os.remove)(f"{self.folder}/{name}")

    def copy_to(self, other: Self, name: str) -> None:
        with self.open(name, "rb") as source, other.open(name, "wb") as target:
            shutil.copyfileobj(source, target, 8 << 20)

    def fault(self) -> str | None:
        """Why this process cannot share the folder with the one that made it."""
        try:
            with (
                self.open("marker", "rb") as marker,
                self.open(self.new_name("probe"), "wb") as probe,
            ):
                probe.write(marker.read())
        except Exception as error:  # each remote file system raises errors of its own
            return first_line(error)
        return None


@contextmanager
def open_scratch(
    temp_dir: str | None, check: Callable[[SharedFolder], None] = lambda folder: None
) -> Iterator[SharedFolder]:
    parent, filesystem = temp_dir or tempfile.gettempdir(), None
    name = f"streamppm-{uuid.uuid4().hex[:12]}"
    scratch = SharedFolder(os.path.join(os.path.abspath(parent), name))
    try:
        try:
            if "://" in parent:
                import fsspec

                filesystem, root = fsspec.url_to_fs(parent)
                scratch = SharedFolder(f"{root.rstrip('/')}/{name}", filesystem)
                filesystem.makedirs(scratch.folder, exist_ok=True)
            else:
                os.makedirs(scratch.folder, mode=0o777 if temp_dir else 0o700)
            with scratch.open("marker", "wb") as marker:
                marker.write(b"Scratch files of streamppm. Safe to delete once it has ended.\n")
        except Exception as error:  # each remote file system raises errors of its own
            raise ScratchFailed(first_line(error)) from None
        check(scratch)
        yield scratch
    except ScratchFailed as error:
        raise InputError(
            f"Scratch files cannot be kept in {parent}: {error}. "
            "Give a --temp-dir that may be written and has room."
        ) from None
    finally:
        if filesystem is None:
            shutil.rmtree(scratch.folder, ignore_errors=True)
        else:
            with suppress(Exception):
                filesystem.invalidate_cache()
                filesystem.rm(scratch.folder, recursive=True)


class ScratchFailed(Exception):
    """Not an OSError, so that no reader takes it for a fault of the log."""


@contextmanager
def using_scratch() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ScratchFailed(first_line(error)) from None
