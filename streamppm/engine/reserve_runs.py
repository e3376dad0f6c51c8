"""Workers hand a large reserve over in scratch files, by level, so that only what is kept is read.

Dask would hold three copies of it on the way.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamppm.accumulators.reserve import CEILINGS, Reserve, Reserver
from streamppm.engine.chunks import Chunk, ChunkWriter, remove_chunks, rows_of_bins
from streamppm.engine.scratch import SharedFolder

RUN_CELLS = 1 << 20


def filed_reserve(reserve: Reserve, scratch: SharedFolder) -> tuple[Reserve, list[Chunk]]:
    """Without its cells, and those. A cell's bin is the last level that keeps it."""
    writer, chunks, ascending = ChunkWriter(scratch, "reserve"), [], np.array(CEILINGS[::-1], "u8")
    for start in range(0, len(reserve.keys), RUN_CELLS):
        keys, values = (each[start : start + RUN_CELLS] for each in (reserve.keys, reserve.values))
        levels = (len(CEILINGS) - 1 - np.searchsorted(ascending, keys)).astype(np.uint8)
        rows = np.column_stack([keys.view(np.int64), values.view(np.int32)])
        starts = np.cumsum(np.append(0, np.bincount(levels)), dtype=np.int32)
        chunks.append(writer.write(rows.take(np.argsort(levels, kind="stable"), 0), 0, starts))
    writer.close_file()
    return replace(reserve, keys=reserve.keys[:0].copy(), values=reserve.values[:0].copy()), chunks


def with_filed(rest: Reserve, chunks: Sequence[Chunk], scratch: SharedFolder) -> Reserve:
    level, last = rest.level, len(CEILINGS) - 1
    while level < last and sum(len(chunk.rows(level)) for chunk in chunks) > rest.limit:
        level += 1
    reserver = Reserver(rest.limit, rest.max_users, level)
    reserver.add(rest.keys, rest.values)
    buffer = np.empty((max(len(chunk.rows()) for chunk in chunks), 2), np.int64)
    for rows in rows_of_bins(scratch, chunks, level, last + 1, buffer):
        reserver.add(rows[:, 0].astype(np.uint64), rows[:, 1].astype(np.int32).view(np.float32))
    remove_chunks(scratch, chunks)
    return reserver.freeze(1)[0]
