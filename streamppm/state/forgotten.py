"""The users that a state has forgotten, as digests by which it knows their rows again."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from streamppm.accumulators.hashes import Hashes, KnownHashes, id_digests
from streamppm.engine.copies.comparing import Folders
from streamppm.errors import RunWarning
from streamppm.phrases import counted
from streamppm.state.files import File, load_table, save_table
from streamppm_connectors.reading import id_keys
from streamppm_native.arrays import (
    Ints,
    Mask,
    in_one_piece,
    numbers_of,
    text_from,
    to_arrow,
)


@dataclass(frozen=True, eq=False)
class Forgotten:
    digests: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))  # ascending
    file: File | None = None  # that holds them

    @classmethod
    def read(cls, folder: str, file: File | None) -> Self:
        if file is None:
            return cls()
        return cls(numbers_of(in_one_piece(load_table(folder, file)["digest"])), file)

    def save(self, folder: str) -> File | None:
        if self.file or not self:
            return self.file
        return save_table(folder, "forgotten", pa.table({"digest": to_arrow(self.digests)}))

    def __len__(self) -> int:
        return len(self.digests)

    def joined(self, digests: Hashes) -> "Forgotten":
        return Forgotten(np.union1d(self.digests, digests))

    @cached_property
    def _known(self) -> KnownHashes:
        return KnownHashes(self.digests)

    def holds(self, users: Ints) -> Mask:
        found = np.zeros(len(users), bool)
        found[self._known.rows_in(id_digests(users))] = True
        return found

    def owns(self, folders: Folders, columns: Mapping[str, str]) -> bool:
        """Whether a file lies in a forgotten user's Hive folder, so that its path names them."""
        user = folders.get(columns["user"]) if self else None
        return user is not None and bool(self.holds(id_keys(text_from(user)))[0])


def forgotten_warnings(rows: int) -> Iterator[RunWarning]:
    if rows:
        message = f"Left out {counted(rows, 'row')} of users who were forgotten."
        yield RunWarning("forgotten_users", message)
