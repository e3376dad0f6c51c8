"""A state's own files. Every update rewrites some large ones, so they are plain, under a CRC."""

import os
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from streamppm.engine.cell_files import PLAIN, CellFile, CellStore
from streamppm.engine.scratch import SharedFolder
from streamppm.errors import damaged
from streamppm.storage.folders import flush, new_file

File = Mapping[str, Any]  # as the manifest names it and vouches for it
Files = list[dict[str, Any]]  # of combined cells
FILE_KEYS = ("name", "crc32")


def save_bytes(folder: str, kind: str, suffix: str, data: Any) -> dict[str, Any]:
    with new_file(path := Path(folder, f"{kind}-{uuid.uuid4().hex}.{suffix}")) as file:
        file.write(data)
    return {"name": path.name, "crc32": zlib.crc32(data)}


@contextmanager
def expecting_files(folder: str) -> Iterator[None]:
    """A reader has no lock, and tries again at this error if an update has removed the file."""
    try:
        yield
    except FileNotFoundError as error:
        raise damaged(folder, f"{Path(error.filename).name} is missing") from None


def load_bytes(folder: str, file: File) -> pa.Buffer:
    with expecting_files(folder), open(Path(folder, file["name"]), "rb", buffering=0) as source:
        # Arrow's pool reuses its memory, which Python would have the system clear again.
        source.readinto(data := pa.allocate_buffer(os.fstat(source.fileno()).st_size))
    if zlib.crc32(data) != file["crc32"]:
        raise damaged(folder, f"{file['name']} does not match its checksum")
    return data


def save_table(folder: str, kind: str, table: pa.Table) -> dict[str, Any]:
    pq.write_table(table, sink := pa.BufferOutputStream(), **PLAIN)
    return save_bytes(folder, kind, "parquet", sink.getvalue())


def load_table(folder: str, file: File) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(load_bytes(folder, file))).read(use_threads=False)


def shared(folder: str) -> SharedFolder:
    return SharedFolder(os.path.abspath(folder))


def cells_in(folder: str, files: Files) -> CellStore:
    return CellStore(shared(folder), [CellFile(**file) for file in files])


def settled(folder: str, files: list[CellFile]) -> Files:
    """Flushes them, and returns what the manifest is to say of them."""
    for file in files:
        flush(Path(folder, file.name))
    return [asdict(file) | {"bytes": Path(folder, file.name).stat().st_size} for file in files]
