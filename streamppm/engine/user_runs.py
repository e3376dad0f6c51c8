"""Routes users by their hash through scratch files, where a table of them all would not fit.

A full table is written out as a run, and begun again. Each shard's part of every run then comes
together in one small table.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.id_moments import SHARDS, UserMoments
from streamppm.accumulators.id_table import (
    COUNT,
    ID_RECORD,
    MEAN,
    WORDS,
    IdTable,
    Records,
    shard_of,
)
from streamppm.engine.chunks import Chunk, ChunkWriter, remove_chunks, rows_of_bins
from streamppm.engine.graph import Heartbeat
from streamppm.engine.runner import Workspace
from streamppm.engine.scratch import SharedFolder
from streamppm.engine.sinks import Task, run_tasks
from streamppm_native.arrays import Ints, frozen
from streamppm_native.kernels import inline, kernel, u64

RUN_USERS = 1 << 20
Runs = Sequence[tuple[int | None, Chunk]]  # each with its population


class RunWriter:
    """A row is two words. Most users of a run have one cell, and need only their key and its
    value. They fill the first SHARDS bins, and the others take two rows each in the rest."""

    def __init__(self, scratch: SharedFolder) -> None:
        self._writer = ChunkWriter(scratch, "users")
        self.runs: list[tuple[int | None, Chunk]] = []

    def write(self, population: int | None, users: Records) -> None:
        for start in range(0, len(users), RUN_USERS):
            words = frozen(users[start : start + RUN_USERS].view(np.int64))
            starts = _file_users(words, rows := np.empty(len(words), np.int64))
            self.runs.append((population, self._writer.write(rows.reshape(-1, 2), 0, starts)))

    def close(self) -> Runs:
        self._writer.close_file()
        return self.runs


def gathered_users(runs: Runs, work: Workspace) -> Mapping[int | None, UserMoments]:
    """The whole table of each population that has runs. The runs are used up."""
    (runner, scratch), count = work, min(work.runner.tasks, SHARDS)
    edges = [SHARDS * task // count for task in range(count + 1)]
    tasks = [Task(partial(_merge_runs, scratch, runs, range(*ends))) for ends in pairwise(edges)]
    shards = list(chain(*run_tasks("users", "Merging users", tasks, [], runner)))
    remove_chunks(scratch, (chunk for _, chunk in runs))
    tables = {
        population: UserMoments.filed(_read_shards(scratch, own))
        for population, own in _by_population(shards).items()
    }
    remove_chunks(scratch, (chunk for _, chunk in shards))
    return tables


def _by_population(runs: Runs) -> Mapping[int | None, list[Chunk]]:
    found = defaultdict(list)
    for population, chunk in runs:
        found[population].append(chunk)
    return found


def _merge_runs(
    scratch: SharedFolder, runs: Runs, shards: range, deliver: Any, beat: Heartbeat
) -> Runs:
    """A chunk of whole records for each shard of each population."""
    writer, buffer = ChunkWriter(scratch, "users"), np.empty((2 * RUN_USERS, 2), np.int64)
    populations, merged = _by_population(runs), list[tuple[int | None, Chunk]]()
    for population, chunks in populations.items():
        expected = 0
        for shard in shards:
            beat(len(merged) / len(shards) / len(populations))
            table = IdTable(expected=expected)
            for rows in rows_of_bins(scratch, chunks, shard, shard + 1, buffer):
                table.update(rows[:, 0], rows[:, 1].view(np.float64))
            for rows in rows_of_bins(scratch, chunks, SHARDS + shard, SHARDS + shard + 1, buffer):
                table.absorb(rows.ravel().view(ID_RECORD))
            [users] = table.freeze()
            words, ends = users.view(np.int64).reshape(-1, 4), np.array([0, len(users)], np.int32)
            merged.append((population, writer.write(words, shard, ends)))
            expected = len(users) * 5 // 4
    writer.close_file()
    return merged


def _read_shards(scratch: SharedFolder, shards: list[Chunk]) -> Iterator[Records]:
    buffer = np.empty((max(len(shard.rows()) for shard in shards), 4), np.int64)
    for rows in rows_of_bins(scratch, shards, 0, SHARDS, buffer):
        yield rows.ravel().view(ID_RECORD)


@inline
def _bin_and_rows(words: Ints, at: Any) -> tuple[Any, Any]:
    has_more = u64(words[at + COUNT] != np.float64(1).view(np.int64))
    return shard_of(words[at], SHARDS) + has_more * u64(SHARDS), has_more + u64(1)


@kernel
def _file_users(words: Ints, filed: Ints) -> NDArray[np.int32]:
    """Returns the row at which each bin starts, and the last one ends."""
    starts = np.zeros(2 * SHARDS + 1, np.int32)
    for user in range(len(words) // 4):
        place, rows = _bin_and_rows(words, u64(user) * WORDS)
        starts[place + u64(1)] += rows
    for before in range(2 * SHARDS):
        starts[before + 1] += starts[before]
    free = starts.copy()
    for user in range(len(words) // 4):
        at = u64(user) * WORDS
        place, rows = _bin_and_rows(words, at)
        to = u64(free[place]) * u64(2)
        free[place] += rows
        if rows == 1:
            filed[to], filed[to + u64(1)] = words[at], words[at + MEAN]
        else:
            for word in range(WORDS):
                filed[to + word] = words[at + word]
    return starts
