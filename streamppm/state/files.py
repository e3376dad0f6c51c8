"""A state's own files. Every update rewrites some large ones, so they are plain, under a CRC."""

import os
import uuid
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from streamppm.engine.cell_files import PLAIN
from streamppm.errors import damaged
from streamppm.storage.access import create
from streamppm.storage.folders import flush, open_table

File = Mapping[str, Any]  # as the manifest names it and vouches for it
FILE_KEYS = ("name", "crc32", "sha256")


def save_bytes(folder: str, kind: str, suffix: str, data: Any) -> dict[str, Any]:
    with create(path := Path(folder, f"{kind}-{uuid.uuid4().hex}.{suffix}")) as file:
        file.write(data)
    checksum = zlib.crc32(data)
    flush(path)
    return {"name": path.name, "crc32": checksum}


def load_bytes(folder: str, file: File) -> pa.Buffer:
    with open(Path(folder, file["name"]), "rb", buffering=0) as source:
        # Arrow's pool reuses its memory, which Python would have the system clear again.
        source.readinto(data := pa.allocate_buffer(os.fstat(source.fileno()).st_size))
    if zlib.crc32(data) != file["crc32"]:
        raise damaged(folder, f"{file['name']} does not match its checksum")
    return data


def save_table(folder: str, kind: str, table: pa.Table) -> dict[str, Any]:
    pq.write_table(table, sink := pa.BufferOutputStream(), **PLAIN)
    return save_bytes(folder, kind, "parquet", sink.getvalue())


def load_table(folder: str, file: File) -> pa.Table:
    if "sha256" in file:  # before format 4
        return open_table(Path(folder, file["name"]), file["sha256"]).read(use_threads=False)
    return pq.ParquetFile(pa.BufferReader(load_bytes(folder, file))).read(use_threads=False)
