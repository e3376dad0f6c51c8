"""A folder for files that tasks hand to each other: local, shared, or behind a URL."""

import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Self, cast

from streamppm.errors import InputError, no_scratch
from streamppm.mapped import NAMELESS_FOLDER
from streamppm.storage.access import create, share_with_group
from streamppm.storage.claims import claimed, remove_abandoned
from streamppm_connectors.errors import first_line
from streamppm_connectors.urls import public

SCRATCH, MARKER = "streamppm-", "marker"


@dataclass(frozen=True)
class SharedFolder:
    folder: str
    url: str | None = field(default=None, repr=False)  # of its store

    @property
    def filesystem(self) -> Any:
        """Each process's own, so that no credentials travel with a task."""
        import fsspec

        return fsspec.url_to_fs(self.url)[0]

    def new_name(self, kind: str, suffix: str = "") -> str:
        """Never the same twice, so a task that runs twice does not disturb its first run."""
        return f"{kind}-{uuid.uuid4().hex}{suffix}"

    def open(self, name: str, mode: str) -> IO[bytes]:
        path = f"{self.folder}/{name}"
        if self.url is None:
            return create(Path(path)) if mode == "wb" else open(path, mode)
        return cast(IO[bytes], self.filesystem.open(path, mode, cache_type="none"))

    def remove(self, name: str) -> None:
        (self.filesystem.rm_file if self.url else os.remove)(f"{self.folder}/{name}")

    def copy_to(self, other: Self, name: str) -> None:
        """A name is never used for two files, so one that is there already is this one."""
        with (
            suppress(FileExistsError),
            self.open(name, "rb") as source,
            other.open(name, "wb") as target,
        ):
            shutil.copyfileobj(source, target, 8 << 20)

    def mark(self) -> None:
        with self.open(MARKER, "wb") as marker:
            marker.write(b"Scratch files of streamppm. Safe to delete once it has ended.\n")

    def admit_group(self) -> None:
        """For workers that run as another user."""
        if self.url is None:
            with using_scratch():
                share_with_group(Path(self.folder))
                self.remove(MARKER)
                self.mark()

    def fault(self) -> str | None:
        """Why this process cannot share the folder with the one that made it."""
        try:
            with (
                self.open(MARKER, "rb") as marker,
                self.open(self.new_name("probe"), "wb") as probe,
            ):
                probe.write(marker.read())
        except Exception as error:  # each remote file system raises errors of its own
            return first_line(error)
        return None


NO_SCRATCH = SharedFolder(os.devnull)


@contextmanager
def open_scratch(
    temp_dir: str | None, check: Callable[[SharedFolder], None] = lambda folder: None
) -> Iterator[SharedFolder]:
    parent = _parent_of(temp_dir)
    remove_abandoned_scratch(temp_dir)
    try:
        with ExitStack() as stack:
            try:
                claim = stack.enter_context(claimed(*_claims_for(parent)))
                scratch = SharedFolder(str(claim))
                if "://" in parent:
                    scratch = _behind_url(parent, claim.name)
                    stack.callback(_remove_behind_url, parent, claim.name)
                    scratch.filesystem.makedirs(scratch.folder, exist_ok=True)
                scratch.mark()
            except Exception as error:  # each remote file system raises errors of its own
                raise ScratchFailed(first_line(error)) from None
            check(scratch)
            stack.callback(NAMELESS_FOLDER.reset, NAMELESS_FOLDER.set(str(claim.parent)))
            yield scratch
    except ScratchFailed as error:
        raise no_scratch(public(parent), error) from None


@contextmanager
def scratch_if_possible(
    temp_dir: str | None, check: Callable[[SharedFolder], None]
) -> Iterator[SharedFolder]:
    """For tasks that can do without, if they have the memory."""
    with ExitStack() as stack:
        scratch = NO_SCRATCH
        with suppress(InputError):
            scratch = stack.enter_context(open_scratch(temp_dir, check))
        yield scratch


def remove_abandoned_scratch(temp_dir: str | None) -> None:
    if "://" in (parent := _parent_of(temp_dir)):
        remove_abandoned(*_claims_for(parent), lambda name: _remove_behind_url(parent, name))
        parent = tempfile.gettempdir()  # where pipes are saved instead
    remove_abandoned(*_claims_for(parent))


def _parent_of(temp_dir: str | None) -> str:
    """A file:// URL is a local folder, which can be kept private."""
    return (temp_dir or tempfile.gettempdir()).removeprefix("file://")


def _claims_for(parent: str) -> tuple[Path, str]:
    """Where they lie, and how their names start. A store has no locks, so its claims are local."""
    if "://" not in parent:
        return Path(os.path.abspath(parent)), SCRATCH
    place = hashlib.sha256(public(parent).rstrip("/").encode()).hexdigest()[:8]
    return Path(tempfile.gettempdir()), f"{SCRATCH}{place}-"


def _behind_url(parent: str, name: str) -> SharedFolder:
    import fsspec

    return SharedFolder(f"{fsspec.url_to_fs(parent)[1].rstrip('/')}/{name}", parent)


def _remove_behind_url(parent: str, name: str) -> None:
    with suppress(Exception):
        scratch = _behind_url(parent, name)
        scratch.filesystem.invalidate_cache()
        scratch.filesystem.rm(scratch.folder, recursive=True)


class ScratchFailed(Exception):
    """Not an OSError, so that no reader takes it for a fault of the log."""


@contextmanager
def using_scratch() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ScratchFailed(first_line(error)) from None
