"""The moments of each user's cells, and of each item's."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, pairwise
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from streamppm.accumulators.hashes import ALL_HASHES
from streamppm.accumulators.id_table import (
    ID_RECORD,
    IdTable,
    Records,
    by_shard,
    sampled,
    shard_ends,
)
from streamppm.accumulators.ordered_ids import added, by_key, is_in_order, removed
from streamppm.accumulators.packed_sums import PackedSums
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.statistic import Saved, Statistic
from streamppm.mapped import in_nameless_file, release
from streamppm_connectors.cells import Cells
from streamppm_native.arrays import Ints, Mask

MOST_USERS = 10 << 20  # in a table in memory: 0.4 GB, just short of the next size of its index
FEWEST_FILED = 1 << 18  # each file takes one of a process's descriptors
SHARDS = 256  # of a filed table
PIECE = 1 << 20


@dataclass(frozen=True, eq=False)
class IdMoments(Statistic):
    """Count, mean and M2 of every id whose hash is at most `ceiling`: at most `limit` ids."""

    role: ClassVar[str]
    records: Records
    limit: int | None = None
    ceiling: int = ALL_HASHES
    is_filed: bool = False  # the records are mapped from a file, in the order of their shards

    def __post_init__(self) -> None:
        self.records.flags.writeable = False

    def __len__(self) -> int:
        return len(self.records)

    @property
    def is_sample(self) -> bool:
        return self.ceiling < ALL_HASHES

    @property
    def distinct(self) -> int:
        """The number of ids in the log: an estimate, if this is a sample."""
        return round(len(self) * 2**64 / (self.ceiling + 1))

    @classmethod
    def empty(cls, scope: Scope) -> Self:
        # Items are never sampled: their tail is too long.
        return cls(np.empty(0, ID_RECORD), scope.max_users if cls.role == "user" else None)

    @classmethod
    def filed(cls, pieces: Iterable[Records]) -> Self:
        """They come in the order of their shards."""
        table = cls(in_nameless_file(pieces, ID_RECORD), is_filed=True)
        return table if len(table) >= FEWEST_FILED else cls(table.records.copy())

    def pieces(self, ends: Iterable[int] | None = None) -> Iterator[Records]:
        """The way to read a table that may be filed, so that it never fills memory."""
        for start, end in pairwise(chain([0], ends or range(PIECE, len(self) + PIECE, PIECE))):
            yield self.records[start:end]
            release(self.records)

    def _shards(self) -> Iterable[Records]:
        if self.is_filed:
            return self.pieces(shard_ends(self.records, SHARDS))
        return by_shard(self.records, SHARDS)

    def holds(self, keys: Ints) -> Mask:
        found = np.zeros(len(keys), bool)
        for piece in self.pieces():
            found |= np.isin(keys, piece["key"])
        return found

    def keys_where(self, is_wanted: Callable[[Ints], Mask]) -> Ints:
        found = (piece["key"][is_wanted(piece["key"])] for piece in self.pieces())
        return np.concatenate([np.empty(0, np.int64), *found])

    def without(self, is_gone: Callable[[Ints], Mask]) -> Self:
        if self.is_filed:
            return self.filed(piece[~is_gone(piece["key"])] for piece in self.pieces())
        return replace(self, records=self.records[~is_gone(self.records["key"])])

    def accumulator(self) -> "ById[Self]":
        return ById(self)

    def merge(self, *others: Self) -> Self:
        parts = (self, *others)
        limit = min((part.limit for part in parts if part.limit), default=None)
        size, is_filed = sum(map(len, parts)), any(part.is_filed for part in parts)
        if not limit and (is_filed or (self.role == "user" and size > MOST_USERS)):
            total = self.filed(map(_merged_shard, *(part._shards() for part in parts)))
            fits = not is_filed and len(total) <= MOST_USERS
            return type(self)(total.records.copy()) if fits else total
        if not limit and all(is_in_order(part.records) for part in parts):
            return type(self)(reduce(added, (part.records for part in parts)))
        table = IdTable(limit, expected=0 if is_filed else size)
        for part in parts:
            for piece in part.pieces() if part.is_filed else [part.records]:
                table.absorb(piece, part.ceiling)
        return type(self)(table.freeze()[0], limit, table.ceiling)

    def join(self, *shards: Self) -> Self:
        """Shards share no id."""
        if not shards:
            return self
        words = np.concatenate([shard.records.view(np.float64) for shard in (self, *shards)])
        lowest = min(shard.ceiling for shard in (self, *shards))
        records, ceiling = sampled(words.view(ID_RECORD), lowest, self.limit)
        return type(self)(records, self.limit, ceiling)

    def moved(self, arriving: Sequence[Self], leaving: Sequence[Self]) -> Self | None:
        if self.limit:  # a sample cannot bring back the ids that it left out
            return None
        is_filed = any(part.is_filed for part in (self, *arriving, *leaving))
        if is_filed or sum(map(len, (self, *arriving))) > MOST_USERS:
            return None
        records = reduce(added, (by_key(part.records) for part in (self, *arriving)))
        records = reduce(removed, (by_key(part.records) for part in leaving), records)
        return replace(self, records=records)

    def saved(self) -> Saved:
        columns = {name: self.records[name] for name in ID_RECORD.names or ()}
        return Saved({"ceiling": f"{self.ceiling:x}"}, columns)

    def restored(self, saved: Saved) -> Self:
        records = np.empty(len(saved.columns["key"]), ID_RECORD)
        for name, column in saved.columns.items():
            records[name] = column
        return replace(self, records=records, ceiling=int(saved.facts["ceiling"], 16))


def _merged_shard(*parts: Records) -> Records:
    table = IdTable(expected=sum(map(len, parts)))
    for part in parts:
        table.absorb(part)
    return table.freeze()[0]


class UserMoments(IdMoments):
    role = "user"


class ItemMoments(IdMoments):
    role = "item"


OfRole = TypeVar("OfRole", bound=IdMoments)


class ById(Generic[OfRole]):
    def __init__(self, like: OfRole) -> None:
        self._like, self._table, self._packed = like, IdTable(like.limit), PackedSums()

    def __len__(self) -> int:
        """The ids that `take` would give."""
        return len(self._table)

    def take(self, expected: int) -> Records:
        """Goes on without the ids so far, but for those whose sums are packed, which are few."""
        full, self._table = self._table, IdTable(expected=expected)
        return full.freeze()[0]

    def update(self, cells: Cells) -> None:
        keys = getattr(cells, self._like.role)
        if self._like.limit or not self._packed.update(keys, cells.value):
            self._table.update(keys, cells.value)
        elif self._packed.is_due:
            self._table.absorb(self._packed.take_full())

    def freeze(self, shards: int) -> list[OfRole]:
        self._table.absorb(self._packed.take_full())
        if len(packed := self._packed.take_rest()) and shards == 1:
            return [replace(self._like, records=added(packed, by_key(self._table.freeze()[0])))]
        self._table.absorb(packed)
        pieces = self._table.freeze(shards)
        return [replace(self._like, records=each, ceiling=self._table.ceiling) for each in pieces]
