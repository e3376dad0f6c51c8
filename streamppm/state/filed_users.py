"""Tables of users that are too large for memory. Each has a file that can be mapped."""

import os
import uuid
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streamppm.accumulators.id_moments import UserMoments
from streamppm.accumulators.id_table import ID_RECORD
from streamppm.accumulators.populations import Populations
from streamppm.errors import damaged
from streamppm.mapped import mapped
from streamppm.state.files import expecting_files
from streamppm.storage.folders import new_file

FILED = "filed_users"  # the key of their list, in a record of statistics


def save_filed(folder: str, populations: Populations) -> tuple[Populations, dict[str, Any]]:
    """The statistics that are still to be saved, and what their record is to say of these."""
    rest, files = dict(populations), []
    for key, statistics in populations.items():
        if (users := vars(statistics).get("users")) and users.is_filed:
            files.append({"segment": key, **_save(folder, users)})
            rest[key] = statistics.having(users=UserMoments(users.records[:0]))
    return rest, {FILED: files} if files else {}


def _save(folder: str, users: UserMoments) -> dict[str, Any]:
    checksum = 0
    with new_file(path := Path(folder, f"users-{uuid.uuid4().hex}.bin")) as file:
        for piece in users.pieces():
            file.write(data := piece.view(np.uint8).data)
            checksum = zlib.crc32(data, checksum)
    return {"name": path.name, "crc32": checksum, "bytes": users.records.nbytes}


def load_filed(folder: str, record: Mapping[str, Any], key: int | None) -> UserMoments | None:
    for entry in (each for each in record.get(FILED, ()) if each["segment"] == key):
        with expecting_files(folder), open(Path(folder, entry["name"]), "rb") as file:
            if os.fstat(file.fileno()).st_size != entry["bytes"]:
                raise damaged(folder, f"{entry['name']} has changed in size")
            users, checksum = UserMoments(mapped(file, ID_RECORD)), 0
        for piece in users.pieces():
            checksum = zlib.crc32(piece.view(np.uint8).data, checksum)
        if checksum != entry["crc32"]:
            raise damaged(folder, f"{entry['name']} does not match its checksum")
        return replace(users, is_filed=True)
    return None
