"""A folder of tables, which a manifest names and vouches for. Replacing the manifest commits."""

import errno
import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from streamppm.errors import damaged
from streamppm.storage.access import OWNER_ONLY, copy_access, create
from streamppm.storage.claims import claimed, remove_abandoned

DRAFT = ".streamppm-draft-"
NOT_SUPPORTED = (errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)


def write_table(path: Path, table: pa.Table, **how: Any) -> dict[str, str]:
    """Returns the table's entry for the manifest."""
    with create(path) as file:
        pq.write_table(table, file, **how)
    flush(path)
    return {"name": path.name, "sha256": _digest(path)}


def open_table(path: Path, sha256: str | None) -> pq.ParquetFile:
    if sha256 is not None and _digest(path) != sha256:
        raise damaged(str(path.parent), f"{path.name} does not match its checksum")
    how = {"buffer_size": 1 << 20, "pre_buffer": False}  # so that a batch is read by itself
    return pq.ParquetFile(pa.OSFile(str(path)), page_checksum_verification=True, **how)


def commit(path: Path, manifest: Mapping[str, Any], indent: int | None = None) -> None:
    """A crash leaves the old manifest or the new one, and the tables that it names."""
    text = json.dumps({**manifest, "checksum": _checksum(manifest)}, allow_nan=False, indent=indent)
    draft = path.with_stem(f"{path.stem}-{uuid.uuid4().hex}")
    with create(draft) as file:
        file.write(text.encode())
    flush(draft)
    flush(path.parent)
    draft.replace(path)
    flush(path.parent)


def check_manifest(path: Path, manifest: dict[str, Any]) -> None:
    if manifest.pop("checksum") != _checksum(manifest):
        raise damaged(str(path.parent), f"{path.name} does not match its checksum")


@contextmanager
def draft_beside(target: Path) -> Iterator[Path]:
    """A free name on the target's disk, which nobody else can reach. What is left there goes."""
    remove_abandoned(parent := target.resolve().parent, DRAFT)
    with claimed(parent, DRAFT) as private:
        yield private / "draft"


@contextmanager
def draft_folder(folder: Path) -> Iterator[Path]:
    """An empty one to fill and `publish`. It is as open as `folder`, if that exists."""
    with draft_beside(folder) as draft:
        draft.mkdir(OWNER_ONLY)
        if folder.exists():
            copy_access(folder, draft)
        yield draft


def publish(draft: Path, folder: Path) -> None:
    """Replaces an empty folder, never a full one."""
    target = folder.resolve()
    if os.name != "posix":  # Windows renames only to a name that is free
        with suppress(FileNotFoundError):
            target.rmdir()
    draft.rename(target)
    flush(target.parent)


def flush(path: Path) -> None:
    """Windows cannot open a folder, and flushes only a file that is open for writing."""
    if os.name == "posix" or path.is_file():
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        except OSError as error:  # some network and virtual file systems cannot flush a folder
            if error.errno not in (*NOT_SUPPORTED, errno.EBADF) or not path.is_dir():
                raise
        finally:
            os.close(descriptor)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksum(manifest: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
