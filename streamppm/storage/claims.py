"""Private folders that last as long as a run. A later run removes those of one that was killed.

A run holds a lock in its folder. The system releases it however the run ends.
"""

import os
import platform
import re
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from streamppm.storage.access import OWNER_ONLY, create

CLAIM = "claim"  # the locked file, which names the machine
# On a shared disk, a lock may not show on other machines. Their folders must have lain this long.
IDLE_SECONDS = 7 * 86_400


@contextmanager
def claimed(parent: Path, prefix: str) -> Iterator[Path]:
    while True:
        (folder := parent / f"{prefix}{uuid.uuid4().hex}").mkdir(OWNER_ONLY, parents=True)
        try:
            try:
                claim = create(folder / CLAIM)
            except FileNotFoundError:  # another run took it for abandoned, before it was locked
                continue
            with claim:
                _lock(claim, waits=True)
                if (folder / CLAIM).exists():
                    claim.write(_machine())
                    claim.flush()
                    try:
                        yield folder
                    finally:
                        _empty(folder)
                    return
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned(
    parent: Path, prefix: str, first: Callable[[str], object] = lambda name: None
) -> None:
    """This user's. `first` is told each one's name, to remove what belongs to it elsewhere."""
    if sys.platform == "win32":
        return
    ours = re.compile(re.escape(prefix) + "[0-9a-f]{32}")
    with suppress(OSError):
        for folder in (parent / name for name in os.listdir(parent) if ours.fullmatch(name)):
            with suppress(OSError):
                if not folder.is_symlink() and folder.stat().st_uid == os.geteuid():
                    _remove_if_abandoned(folder, first)


def _remove_if_abandoned(folder: Path, first: Callable[[str], object]) -> None:
    with suppress(FileNotFoundError), open(folder / CLAIM, "r+b") as claim:
        if not _lock(claim, waits=False):
            return
        if claim.read() not in (b"", _machine()) and not _is_idle(folder):
            return
        first(folder.name)
        _empty(folder)
    folder.rmdir()


def _is_idle(folder: Path) -> bool:
    written = max(path.lstat().st_mtime for path in folder.rglob("*"))
    return time.time() - written > IDLE_SECONDS


def _empty(folder: Path) -> None:
    """The claim goes last, so that a run which is killed here still leaves one."""
    with suppress(OSError):
        for path in sorted(folder.iterdir(), key=lambda path: path.name == CLAIM):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


def _lock(file: IO[bytes], waits: bool) -> bool:
    """False too where there are no locks. A run then works, and nothing removes what it leaves."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX if waits else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _machine() -> bytes:
    return platform.node().encode()
