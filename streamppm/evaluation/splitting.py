"""Decides what `verify` holds out: a log of its own, the latest rows, or cells by their hash."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from streamppm.accumulators.hashes import ALL_HASHES
from streamppm.accumulators.summary import Summary
from streamppm.errors import InputError
from streamppm.evaluation import holdout
from streamppm.options import HoldoutOptions, Options
from streamppm.training.matrix import Chunk, Chunks
from streamppm.training.scanning import Scanned, rescanned, scanned
from streamppm.training.timing.period import Period, TimedRows
from streamppm_connectors.reading import Source

FEW_USERS = 100  # their recall has a standard error of about a tenth of itself
OVERLAP = 0.05  # of the training rows, which may be later than half of a test log


class Division(NamedTuple):
    training: Chunk
    held_out: Chunk
    rows: TimedRows | None = None  # those of the training cells
    include_seen: bool = False


class Splitting(NamedTuple):
    """Its counts are those of the sample of users, if there is one."""

    by: str  # "hash", "time" or "test"
    users: int
    cells: int
    parts: list[Division]
    held_out: int  # rows, which are cells unless it is by time
    unscored: int
    early: Summary | None = None  # of every user's training rows, if it is by time
    why_not_time: str | None = None  # though the log has times


@dataclass
class Splitter:
    log: Scanned
    options: Options
    held: HoldoutOptions
    metrics: Collection[str]
    ranks: bool

    def split(self, test: Source | None) -> Splitting:
        log, held = self.log, self.held
        ceiling = holdout.ceiling_of_sample(log.summary, self.options.scan.max_users)
        self._ceiling = ALL_HASHES if held.all_users else ceiling
        self._cells = self._sample(log.chunks)
        if test:
            return self._by_test(test)
        if log.rows and held.split != "hash":
            return self._by_time(log.rows)
        if held.split == "time" or held.include_seen:
            fix = "give --split hash" if held.split else "leave --include-seen out"
            raise InputError(
                f"The rows of {log.name} have no times, or all the same time, so none is the "
                f"latest. Name their column with --time, give --test, or {fix}."
            )
        return self._by_hash()

    def _by_hash(self) -> Splitting:
        splits = holdout.by_hash(self._cells, self.held.seed)
        return self._splitting("hash", [Division(*each) for each in splits])

    def _by_time(self, timed: TimedRows) -> Splitting:
        """Rows without a time are trained on."""
        period, (*rows, times) = timed.period.without_latest(holdout.HELD_OUT), self._rows(timed)
        is_late, end = times > period.end, period.end
        early, late = (holdout.select(_chunk(rows), each) for each in (~is_late, is_late))
        scorable = holdout.is_scorable(early, late, self.ranks, self.held.include_seen)
        if not (self.held.split or self.held.include_seen):
            users = len(np.intersect1d(late[0][scorable], early[0]))
            if users < min(FEW_USERS, len(np.unique(rows[0])) / 2):
                why = f"only {users:,} known users could be scored; --split time insists"
                return self._by_hash()._replace(why_not_time=why)
            if len(period.times) < len(timed.period.times) / 2:
                why = "most rows have the latest time; --split time insists"
                return self._by_hash()._replace(why_not_time=why)
        with rescanned(self.log, lambda time: time > end, self.options.resources) as (_, chunks):
            held_out = self._sample(chunks)
        with rescanned(self.log, lambda time: time <= end, self.options.resources) as of_early:
            training = self._sample(of_early[1])
        trained_rows = self._timed([*early, times[~is_late]], period)
        found = self._splitting(
            "time", [Division(training, held_out, trained_rows, self.held.include_seen)]
        )
        unscored = int(np.count_nonzero(~scorable))
        return found._replace(held_out=len(scorable), unscored=unscored, early=of_early[0])

    def _splitting(self, by: str, parts: list[Division]) -> Splitting:
        how = (self.ranks, self.held.include_seen)
        scorable = np.concatenate([holdout.is_scorable(*part[:2], *how) for part in parts])
        users, unscored = self._cells[0], int(np.count_nonzero(~scorable))
        return Splitting(by, len(np.unique(users)), len(users), parts, len(scorable), unscored)

    def _sample(self, cells: Chunks) -> Chunk:
        return _chunk(holdout.cells_under(self._ceiling, cells))

    def _rows(self, timed: TimedRows) -> list[Any]:
        return holdout.cells_under(self._ceiling, timed.chunks)

    @staticmethod
    def _timed(rows: list[Any], period: Period) -> TimedRows:
        return TimedRows([lambda: tuple(rows)], period)

    def _by_test(self, test: Source) -> Splitting:
        """A test log is taken for the future, unless its times show that it is not."""
        options = self.options._replace(scan=replace(self.options.scan, spectrum=False))
        timed = self.log.rows
        with scanned(test, options, with_rows=bool(timed)) as log:
            if (
                "rmse" in self.metrics
                and log.summary.scope.counted != self.log.summary.scope.counted
            ):
                raise InputError(
                    f"Only one of the log and {test.name} has a column of values, so predictions "
                    "cannot be scored. Give both the same columns, or give --task rank."
                )
            held_out = self._sample(log.chunks)
        if timed and log.rows and log.rows.period.middle < timed.period.without_latest(OVERLAP).end:
            timed = None
        rows = timed and self._timed(self._rows(timed), timed.period)
        part = Division(self._cells, held_out, rows, self.held.include_seen)
        return self._splitting("test", [part])


def _chunk(columns: list[Any]) -> Chunk:
    users, items, values = columns
    return users, items, values
