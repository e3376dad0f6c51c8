"""One pass over cells: update, freeze, merge."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.id_table import IdTable, join_shards, merge_ids
from streamppm.accumulators.moments import IdMoments, Moments, PairSample
from streamppm.accumulators.pairs import PairSampler
from streamppm.accumulators.stars import StarTable
from streamppm.accumulators.summary import Statistics
from streamppm_connectors.values.arrays import Floats, Ints


class Accumulator:
    def __init__(self, max_users: int | None = None, sample_pairs: bool = True) -> None:
        self._users, self._items = IdTable(max_users), IdTable()
        self._pairs = PairSampler() if sample_pairs else None
        self._stars = StarTable() if max_users is None else None
        self._extremes = Moments()  # and the counts of zeros and fractions

    def update(self, user: NDArray[Any], item: NDArray[Any], value: NDArray[Any]) -> None:
        """Keys and values may be 32 or 64 bits wide."""
        if not len(value):
            return
        if self._stars and self._stars.update(user, item, value, self._pairs):
            if self._stars.is_due:
                self._drain_stars()
            return
        user, item = (np.ascontiguousarray(keys, np.int64) for keys in (user, item))
        value = np.ascontiguousarray(value, np.float64)
        self._users.update(user, value)
        self._items.update(item, value)
        if self._pairs:
            self._pairs.update(user, item)
        low, high = float(value.min()), float(value.max())
        zeros = int(np.count_nonzero(value == 0)) if low <= 0 <= high else 0
        fractional = int(np.count_nonzero(value != np.floor(value)))
        self._extremes += Moments(minimum=low, maximum=high, zeros=zeros, fractional=fractional)

    def _drain_stars(self) -> None:
        if self._stars:
            users, items, extremes = self._stars.drain()
            self._users.absorb(users)
            self._items.absorb(items)
            self._extremes += extremes
            self._stars = StarTable()

    def freeze(self, shards: int = 1) -> list[Statistics]:
        """Statistics in shards that share no id. The first also holds the totals and the pairs."""
        self._drain_stars()
        users, items = self._users.freeze(shards), self._items.freeze(shards)
        cells = sum(map(_pooled, items), self._extremes)
        pairs = self._pairs.freeze() if self._pairs else PairSample.empty()
        rest = zip(users[1:], items[1:], strict=True)
        return [
            Statistics(cells, users[0], items[0], pairs),
            *(Statistics(Moments(), *tables, PairSample.empty()) for tables in rest),
        ]


def accumulate(user: Ints, item: Ints, value: Floats, max_users: int | None = None) -> Statistics:
    """The statistics of cells that are in memory."""
    accumulator = Accumulator(max_users)
    accumulator.update(user, item, value)
    return accumulator.freeze()[0]


def merge(parts: Sequence[Statistics], max_users: int | None = None) -> Statistics:
    """Statistics of different rows, as if they had been accumulated together."""
    return Statistics(
        sum((part.cells for part in parts), Moments()),
        merge_ids([part.users for part in parts], max_users),
        merge_ids([part.items for part in parts], None),
        sum((part.pairs for part in parts[1:]), parts[0].pairs),
    )


def join(shards: Sequence[Statistics], max_users: int | None = None) -> Statistics:
    return replace(
        shards[0],
        users=join_shards([shard.users for shard in shards], max_users),
        items=join_shards([shard.items for shard in shards], None),
    )


def _pooled(table: IdMoments) -> Moments:
    """Every cell has one item, so the items' moments pool to those of the log."""
    if not len(table):
        return Moments()
    n, means = table.records["n"], table.records["mean"]
    total, gaps = n.sum(), means - means[0]
    shift = (n * gaps).sum() / total
    m2 = table.records["m2"].sum() + (n * (gaps - shift) ** 2).sum()
    return Moments(int(total), float(means[0] + shift), float(m2))
