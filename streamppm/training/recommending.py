"""The lists of many users, as rows of user, rank, item and score."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from streamppm.progress import progress
from streamppm.training.recipients import Recipients
from streamppm.training.trained import Trained
from streamppm.training.workers import Workers
from streamppm_native.arrays import to_arrow

COLUMNS = ["user", "rank", "item", "score"]
BLOCK_USERS = 256  # enough that a matrix product runs at full speed
ROUND_ROWS = 1 << 18  # of lists, held at a time


def schema_of(trained: Trained, recipients: Recipients) -> pa.Schema:
    kinds = [recipients.ids.type, pa.int64(), trained.items.ids.type, pa.float64()]
    return pa.schema(zip(COLUMNS, kinds, strict=True))


def recommendations(
    trained: Trained, recipients: Recipients, n: int, include_seen: bool
) -> Iterator[pa.Table]:
    n, size = min(n, len(trained.items.keys)), len(recipients.ids)
    trained.lists(np.zeros(1, np.int64), np.ones(1, bool), 0)  # so that no two threads prepare it
    step = min(BLOCK_USERS, ROUND_ROWS // max(n, 1) + 1)

    def block(first: int) -> pa.Table:
        users = recipients.positions[first : first + step]
        items, scores = trained.lists(users, users < 0, n, include_seen)
        rows, places = np.nonzero(listed := items >= 0)
        user = recipients.ids.take(to_arrow(first + rows))
        item = trained.items.ids.take(to_arrow(items[listed]))
        columns = [user, to_arrow(places + 1), item, to_arrow(scores[listed])]
        return pa.Table.from_arrays(columns, COLUMNS)

    with Workers() as workers, progress("Recommending") as show:
        blocks = workers.threads * min(ROUND_ROWS // (step * max(n, 1)) + 1, 16)
        for first in range(0, size, step * blocks):
            last = min(first + step * blocks, size)
            yield pa.concat_tables(workers.map(block, range(first, last, step)))
            show(last / size)
