"""A Dask graph, and the tree that merges its tasks' statistics."""

from __future__ import annotations

import operator
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from streamppm.accumulators.accumulator import merge
from streamppm.accumulators.summary import Statistics

FAN_IN = 4
Key = tuple[str, int]
Pulse = Callable[[float], None]  # takes the share done; raises once the work is cancelled


class Graph:
    def __init__(self) -> None:
        self.tasks: dict[Key, Any] = {}
        self.token = uuid.uuid4().hex  # files change, so no result may be taken from another run

    def add(self, name: str, function: Callable[..., Any], *inputs: Key) -> Key:
        key = (f"{name}-{self.token}", len(self.tasks))
        self.tasks[key] = (function, *inputs)
        return key

    def pick(self, key: Key, index: int) -> Key:
        return self.add("pick", operator.itemgetter(index), key)

    def merged(self, sharded: Sequence[Key], shards: int, max_users: int | None) -> list[Key]:
        """A tree for each shard, so that no worker has to take in every partial table."""
        roots = []
        for shard in range(shards):
            level = [self.pick(key, shard) for key in sharded]
            while len(level) > 1:
                level = [
                    self.add("merge", partial(_merge, max_users), *level[start : start + FAN_IN])
                    for start in range(0, len(level), FAN_IN)
                ]
            roots.append(level[0])
        return roots


def shards_for(tasks: int, slots: int) -> int:
    return 1 if tasks == 1 else min(max(16, slots), 128)


def _merge(max_users: int | None, *parts: Statistics) -> Statistics:
    return merge(parts, max_users)
