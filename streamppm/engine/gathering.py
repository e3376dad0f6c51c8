"""The sinks that gather a log's statistics."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from streamppm.accumulators import id_moments
from streamppm.accumulators.id_moments import ById, UserMoments
from streamppm.accumulators.populations import (
    WHOLE,
    Populations,
    SegmentAccumulators,
    WholeAccumulators,
    merged,
    within_budget,
)
from streamppm.accumulators.reserve import Peers, most_cells
from streamppm.accumulators.scope import Scope
from streamppm.accumulators.statistics import Statistics
from streamppm.accumulators.timeline import NOT_KEPT, Timeline
from streamppm.accumulators.timelines import SegmentTrackers, Timelines, joined_timelines
from streamppm.engine import user_runs
from streamppm.engine.chunks import Chunk
from streamppm.engine.graph import FAN_IN, Graph, Key
from streamppm.engine.reserve_runs import filed_reserve, with_filed
from streamppm.engine.runner import Workspace
from streamppm.engine.scratch import NO_SCRATCH, SharedFolder
from streamppm.engine.sinks import Sink
from streamppm.engine.user_runs import Runs, RunWriter, gathered_users
from streamppm_connectors.cells import Cells

USER_BYTES = 480  # of a thread's memory: a tenth of it may hold the table of users
SEGMENTS_ROOM = 4  # a segment lies in one shard, so some shards get far more than their part
Users = TypeVar("Users", ById[UserMoments], UserMoments)


class Piece(NamedTuple):
    populations: Populations
    runs: Runs = ()  # of the users that those lack
    reserve_runs: Sequence[Chunk] = ()  # of the cells that the whole log's reserve lacks


class StatisticsSink(Sink):
    """For the whole log, or for its segments."""

    _peers: Peers | None  # new for each graph

    def __init__(self, level: Scope, work: Workspace) -> None:
        self._level, self._scratch = level, work.scratch
        self._most_users: float = min(work.runner.memory // USER_BYTES, id_moments.MOST_USERS)
        if level.max_users or work.scratch is NO_SCRATCH:
            self._most_users = math.inf
        can_file = work.runner.is_remote and work.scratch is not NO_SCRATCH
        self._most_sent = most_cells() // 4 if can_file else math.inf  # of the reserve's cells

    def open(self) -> None:
        self._accumulators: SegmentAccumulators | WholeAccumulators
        if self._level.by:
            self._accumulators = SegmentAccumulators(self._level)
        else:
            peers = {} if self._peers is None else self._peers
            self._accumulators = WholeAccumulators(self._level, peers)
        self._writer = RunWriter(self._scratch)

    def add(self, cells: Cells) -> None:
        self._make_room(len(cells.user))
        self._accumulators.update(cells)

    def _make_room(self, users: int) -> None:
        tables = self._accumulators.users
        for key in _crowding(tables, self._most_users - users):
            # A table that users outgrow catches few of their rows, so a small one does as well.
            self._most_users = min(self._most_users, user_runs.RUN_USERS * len(tables))
            self._writer.write(key, tables[key].take(int(self._most_users) // len(tables)))

    def close(self, shards: int) -> list[Piece]:
        self._make_room(0)
        first, *others = self._accumulators.freeze(shards)
        reserve_runs: list[Chunk] = []
        if not self._level.by and len(first[WHOLE].reserve.keys) > self._most_sent:
            rest, reserve_runs = filed_reserve(first[WHOLE].reserve, self._scratch)
            first = {WHOLE: first[WHOLE].having(reserve=rest)}
        return [Piece(first, self._writer.close(), reserve_runs), *map(Piece, others)]

    def reduce(self, graph: Graph, pieces: list[Key], shards: int) -> list[Key]:
        """A tree for each shard, so that no worker has to take in every partial table."""
        self._peers = None if graph.may_run_twice else Peers()
        room = self._most_users * (SEGMENTS_ROOM if self._level.by else 1) / shards
        merge = partial(_merged_pieces, self._scratch, room)
        by_shard = ([graph.pick(piece, shard) for piece in pieces] for shard in range(shards))
        # The first shard also holds the samples, which may be large.
        return [graph.tree(merge, own, FAN_IN if n else 2) for n, own in enumerate(by_shard)]

    def collect(self, pieces: list[Piece]) -> None:
        self._pieces, self._peers = pieces, None

    def populations(self, work: Workspace) -> Populations:
        """It gives up its pieces, so it can be asked only once."""
        pieces = vars(self).pop("_pieces")
        routed = {key for piece in pieces for key, _ in piece.runs}
        pieces = [_routed(self._scratch, piece, routed) for piece in pieces]
        parts = [piece.populations for piece in pieces]
        if self._level.by:
            found = within_budget(merged(*parts))
        else:
            whole = Statistics.join(*(part[WHOLE] for part in parts))
            if filed := pieces[0].reserve_runs:
                whole = whole.having(reserve=with_filed(whole.reserve, filed, self._scratch))
            found = {WHOLE: whole}
        runs = [run for piece in pieces for run in piece.runs]
        tables = gathered_users(runs, work) if runs else {}
        return {**found, **{key: found[key].having(users=own) for key, own in tables.items()}}


def _crowding(tables: Mapping[int | None, Users], room: float) -> list[int | None]:
    """If they hold too many users, the tables that are worth a run: at least half of the users."""
    total = sum(map(len, tables.values()))
    if total <= max(room, 0):
        return []
    return [key for key, table in tables.items() if 2 * len(table) * len(tables) >= total]


def _merged_pieces(scratch: SharedFolder, room: float, *pieces: Piece) -> Piece:
    populations = merged(*(piece.populations for piece in pieces))
    runs = [run for piece in pieces for run in piece.runs]
    piece = Piece(populations, runs, [run for piece in pieces for run in piece.reserve_runs])
    tables = {key: each.users for key, each in populations.items()}
    return _routed(scratch, piece, set(_crowding(tables, room)))


def _routed(scratch: SharedFolder, piece: Piece, keys: set[int | None]) -> Piece:
    """With the users of these populations among its runs."""
    populations, writer = dict(piece.populations), RunWriter(scratch)
    for key in (key for key in piece.populations if key in keys):
        writer.write(key, (users := populations[key].users).records)
        populations[key] = populations[key].having(users=UserMoments(users.records[:0].copy()))
    return Piece(populations, [*piece.runs, *writer.close()], piece.reserve_runs)


class TimelineSink(Sink):
    """For the whole log and its segments. It takes rows, before repeats are combined."""

    timelines: Timelines

    def __init__(self, scope: Scope) -> None:
        self._is_kept = scope.spectrum

    def open(self) -> None:
        self._whole, self._segments = Timeline().accumulator(), SegmentTrackers()

    def add(self, cells: Cells) -> None:
        if self._is_kept and len(cells.value):
            self._whole.update(cells)
            self._segments.update(cells)

    def close(self, shards: int) -> Timelines:
        whole = self._whole.freeze(1)[0] if self._is_kept else NOT_KEPT
        return {WHOLE: whole, **self._segments.freeze()}

    def reduce(self, graph: Graph, pieces: list[Key], shards: int) -> list[Key]:
        return [graph.tree(joined_timelines, pieces)]

    def collect(self, pieces: list[Timelines]) -> None:
        [self.timelines] = pieces


def levels_of(scope: Scope) -> list[Scope]:
    """The whole log's, and that of its segments. Each combines its repeats apart."""
    return [scope.without_segments(), scope] if scope.by else [scope]


def populations_in(sinks: Sequence[StatisticsSink], work: Workspace) -> Populations:
    return {key: each for sink in sinks for key, each in sink.populations(work).items()}
