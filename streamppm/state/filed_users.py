"""Tables of users that are too large for memory. Each has a file that can be mapped."""

from collections.abc import Mapping
from functools import partial
from typing import IO, Any

import numpy as np

from streamppm.accumulators.id_moments import UserMoments
from streamppm.accumulators.id_table import ID_RECORD
from streamppm.accumulators.populations import Populations
from streamppm.mapped import mapped
from streamppm.state.files import open_checked, save_file

FILED = "filed_users"  # the key of their list, in a record of statistics


def save_filed(folder: str, populations: Populations) -> tuple[Populations, dict[str, Any]]:
    """The statistics that are still to be saved, and what their record is to say of these."""
    rest, files = dict(populations), []
    for key, statistics in populations.items():
        if (users := vars(statistics).get("users")) and users.is_filed:
            files.append(
                {"segment": key, **save_file(folder, "users", "bin", partial(_write, users))}
            )
            rest[key] = statistics.having(users=UserMoments(users.records[:0]))
    return rest, {FILED: files} if files else {}


def _write(users: UserMoments, file: IO[bytes]) -> None:
    file.writelines(piece.view(np.uint8).data for piece in users.pieces())


def load_filed(folder: str, record: Mapping[str, Any], key: int | None) -> UserMoments | None:
    for entry in (each for each in record.get(FILED, ()) if each["segment"] == key):
        with open_checked(folder, entry) as file:
            return UserMoments(mapped(file, ID_RECORD), is_filed=True)
    return None
