"""The lists of many users, as rows of user, rank, item and score."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from streamppm.progress import progress
from streamppm.training.audience import Audience
from streamppm.training.matrix import Positions
from streamppm.training.storage import Trained
from streamppm.training.top_items import Lists
from streamppm.training.workers import Workers
from streamppm_native.arrays import Ints, to_arrow
from streamppm_native.kernels import kernel

COLUMNS = ["user", "rank", "item", "score"]
BLOCK_USERS = 256  # enough that a matrix product runs at full speed
ROUND_ROWS = 1 << 18  # of lists, held at a time


def schema_of(trained: Trained, audience: Audience) -> pa.Schema:
    kinds = [audience.ids.type, pa.int64(), trained.items.ids.type, pa.float64()]
    return pa.schema(zip(COLUMNS, kinds, strict=True))


def recommendations(trained: Trained, audience: Audience, n: int) -> Iterator[pa.Table]:
    n, size = min(n, len(trained.items.keys)), len(audience.ids)
    top = trained.top_items  # before the threads, so that it is built once
    popular = _most_popular(trained, n) if (audience.positions < 0).any() else None
    step = min(BLOCK_USERS, ROUND_ROWS // max(n, 1) + 1)

    def block(first: int) -> pa.Table:
        users = audience.positions[first : first + step]
        known = users >= 0
        items, scores = np.empty((len(users), n), np.int64), np.empty((len(users), n))
        lists = top.of(users[known], n)
        items[known], scores[known] = lists.items, trained.expected(lists.scores)
        if popular:
            items[~known], scores[~known] = popular
        rows, places = np.nonzero(listed := items >= 0)
        user = audience.ids.take(to_arrow(first + rows))
        item = trained.items.ids.take(to_arrow(items[listed]))
        columns = [user, to_arrow(places + 1), item, to_arrow(scores[listed])]
        return pa.Table.from_arrays(columns, COLUMNS)

    with Workers() as workers, progress("Recommending") as show:
        blocks = workers.threads * min(ROUND_ROWS // (step * max(n, 1)) + 1, 16)
        for first in range(0, size, step * blocks):
            last = min(first + step * blocks, size)
            yield pa.concat_tables(workers.map(block, range(first, last, step)))
            show(last / size)


def _most_popular(trained: Trained, n: int) -> Lists:
    """An item's score is the share of the users who have it."""
    users = _count_users(trained.seen_starts, trained.seen_items, len(trained.items.keys))
    best = np.argsort(-users, kind="stable")[:n]
    return Lists(best, users[best] / len(trained.users.keys))


@kernel
def _count_users(starts: Ints, seen: Positions, items: int) -> Ints:
    users = np.zeros(items, np.int64)
    for user in range(len(starts) - 1):
        for cell in range(starts[user], starts[user + 1]):  # a kept pair may repeat
            users[seen[cell]] += cell == starts[user] or seen[cell] != seen[cell - 1]
    return users
