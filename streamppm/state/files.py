"""A state's own files. Every update rewrites some large ones, so they are plain, under a CRC."""

import os
import uuid
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from streamppm.engine.cell_files import PLAIN, CellFile, CellStore
from streamppm.engine.scratch import SharedFolder
from streamppm.errors import damaged
from streamppm.storage.folders import flush, new_file
from streamppm_native.arrays import numbers_of

File = Mapping[str, Any]  # as the manifest names it and vouches for it
Files = list[dict[str, Any]]  # of combined cells
FILE_KEYS = ("name", "crc32")


def save_file(
    folder: str, kind: str, suffix: str, write: Callable[[IO[bytes]], Any]
) -> dict[str, Any]:
    with new_file(path := Path(folder, f"{kind}-{uuid.uuid4().hex}.{suffix}")) as file:
        write(file)
    with path.open("rb") as written:
        return {"name": path.name, "crc32": _checksum(written)}


def save_bytes(folder: str, kind: str, suffix: str, data: Any) -> dict[str, Any]:
    return save_file(folder, kind, suffix, lambda file: file.write(data))


def save_table(folder: str, kind: str, table: pa.Table) -> dict[str, Any]:
    return save_file(folder, kind, "parquet", partial(pq.write_table, table, **PLAIN))


def _checksum(file: IO[bytes]) -> int:
    """A block at a time, since a file may be larger than memory."""
    checksum = 0
    while block := file.read(1 << 18):
        checksum = zlib.crc32(block, checksum)
    return checksum


@contextmanager
def expecting_files(folder: str) -> Iterator[None]:
    """A reader has no lock, and tries again at this error if an update has removed the file."""
    try:
        yield
    except FileNotFoundError as error:
        raise damaged(folder, f"{Path(error.filename).name} is missing") from None


@contextmanager
def open_checked(folder: str, file: File) -> Iterator[IO[bytes]]:
    with expecting_files(folder), open(Path(folder, file["name"]), "rb", buffering=0) as source:
        if _checksum(source) != file["crc32"]:
            raise damaged(folder, f"{file['name']} does not match its checksum")
        source.seek(0)
        yield source


def load_bytes(folder: str, file: File) -> bytes:
    with open_checked(folder, file) as source:
        return source.read()


def load_table(folder: str, file: File) -> pa.Table:
    with open_checked(folder, file) as source:
        return pq.ParquetFile(source, pre_buffer=False).read(use_threads=False)


def load_columns(folder: str, file: File) -> tuple[dict[str, NDArray[Any]], Mapping[bytes, bytes]]:
    """A table of numbers, in no more memory than they take, and its metadata."""
    with open_checked(folder, file) as source:
        table = pq.ParquetFile(source, pre_buffer=False, buffer_size=1 << 16)
        schema, rows, start = table.schema_arrow, table.metadata.num_rows, 0
        kinds = {field.name: numbers_of(pa.nulls(0, field.type)).dtype for field in schema}
        columns = {name: np.empty(rows, kind) for name, kind in kinds.items()}
        for batch in table.iter_batches(use_threads=False) if rows else ():
            for name, column in columns.items():
                column[start : start + len(batch)] = numbers_of(batch[name])
            start += len(batch)
    return columns, schema.metadata or {}


def shared(folder: str) -> SharedFolder:
    return SharedFolder(os.path.abspath(folder))


def cells_in(folder: str, files: Files) -> CellStore:
    return CellStore(shared(folder), [CellFile(**file) for file in files])


def settled(folder: str, files: list[CellFile]) -> Files:
    """Flushes them, and returns what the manifest is to say of them."""
    for file in files:
        flush(Path(folder, file.name))
    return [asdict(file) | {"bytes": Path(folder, file.name).stat().st_size} for file in files]
