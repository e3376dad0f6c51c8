"""The moments of each user's cells, and of each item's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from streamppm.accumulators.hashes import ALL_HASHES
from streamppm.accumulators.id_table import ID_RECORD, IdTable, Records, sampled
from streamppm.accumulators.ordered_ids import added, by_key, is_in_order, removed
from streamppm.accumulators.packed_sums import PackedSums
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.statistic import Accumulator, Saved, Statistic
from streamppm_connectors.cells import Cells


@dataclass(frozen=True, eq=False)
class IdMoments(Statistic):
    """Count, mean and M2 of every id whose hash is at most `ceiling`: at most `limit` ids."""

    role: ClassVar[str]
    records: Records
    limit: int | None = None
    ceiling: int = ALL_HASHES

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

    def accumulator(self) -> Accumulator[Self]:
        return _ById(self)

    def merge(self, *others: Self) -> Self:
        parts = (self, *others)
        limit = min((part.limit for part in parts if part.limit), default=None)
        if not limit and all(is_in_order(part.records) for part in parts):
            return type(self)(reduce(added, (part.records for part in parts)))
        table = IdTable(limit, expected=sum(map(len, parts)))
        for part in parts:
            table.absorb(part.records, part.ceiling)
        return type(self)(table.freeze()[0], limit, table.ceiling)

    def join(self, *shards: Self) -> Self:
        """Shards share no id."""
        if not shards:
            return self
        words = np.concatenate([shard.records.view(np.float64) for shard in (self, *shards)])
        lowest = min(shard.ceiling for shard in (self, *shards))
        records, ceiling = sampled(words.view(ID_RECORD), lowest, self.limit)
        return replace(self, records=records, ceiling=ceiling)

    def moved(self, arriving: Sequence[Self], leaving: Sequence[Self]) -> Self | None:
        if self.limit:  # a sample cannot bring back the ids that it left out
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


class UserMoments(IdMoments):
    role = "user"


class ItemMoments(IdMoments):
    role = "item"


OfRole = TypeVar("OfRole", bound=IdMoments)


class _ById(Generic[OfRole]):
    def __init__(self, like: OfRole) -> None:
        self._like, self._table, self._packed = like, IdTable(like.limit), PackedSums()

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
