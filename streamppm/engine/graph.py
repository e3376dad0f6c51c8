"""A Dask graph."""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

FAN_IN = 4
Key = tuple[str, int]
Heartbeat = Callable[[float], None]  # takes the share done; raises once the work is cancelled


def _taken(place: int, whole: Any) -> Any:
    """So that a piece is freed once it is merged, however long the others wait."""
    piece, whole[place] = whole[place], None
    return piece


class Graph:
    def __init__(self, may_run_twice: bool) -> None:
        self.may_run_twice = may_run_twice
        self.tasks: dict[Key, Any] = {}
        self.token = uuid.uuid4().hex  # files change, so no result may be taken from another run

    def add(self, name: str, function: Callable[..., Any], *inputs: Key) -> Key:
        key = (f"{name}-{self.token}", len(self.tasks))
        self.tasks[key] = (function, *inputs)
        return key

    def pick(self, key: Key, place: int) -> Key:
        return self.add(
            "pick", itemgetter(place) if self.may_run_twice else partial(_taken, place), key
        )

    def tree(self, merge: Callable[..., Any], level: Sequence[Key], fan_in: int = FAN_IN) -> Key:
        while len(level) > 1:
            groups = [level[start : start + fan_in] for start in range(0, len(level), fan_in)]
            level = [self.add("merge", merge, *group) for group in groups]
        return level[0]

    def adopt(self, delayed: Any, is_remote: bool) -> Key:
        """The key of a value from a graph of the user's."""
        from dask.base import get_scheduler

        if not is_remote and get_scheduler():  # its data may be on a cluster that we do not use
            return self.add("fetch", delayed.compute)
        if delayed.key not in self.tasks:
            self.tasks.update(delayed.__dask_graph__())
        key: Key = delayed.key
        return key
