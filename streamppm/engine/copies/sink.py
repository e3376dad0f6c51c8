"""Takes the fingerprints of each file while it is read."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from streamppm.accumulators.hashes import Hashes, KnownHashes
from streamppm.engine.copies.file_ends import CONTEXT, EARLY, LATE, FileEnds
from streamppm.engine.copies.fingerprints import RUN, SEGMENTS, Fingerprint
from streamppm.engine.copies.hashing import (
    NO_HASHES,
    edge_of,
    opening_pairs,
    records_of,
    row_hashes,
    runs_at,
    survey,
    witnesses_of,
)
from streamppm.engine.sinks import Sink
from streamppm_connectors.cells import SECONDS, Cells, Stamps
from streamppm_native.arrays import frozen


@dataclass(frozen=True)
class Sighting:
    """The rows read from a file, and the witnesses of earlier files that were among them."""

    fingerprint: Fingerprint = field(default_factory=Fingerprint)
    ends: FileEnds = field(default_factory=FileEnds)
    rows: Counter[int] = field(default_factory=Counter)
    runs: set[int] = field(default_factory=set)
    stamps: set[int] = field(default_factory=set)

    def __add__(self, later: Self) -> "Sighting":
        if not self.fingerprint.count:
            return later
        found = (self.rows + later.rows, self.runs | later.runs, self.stamps | later.stamps)
        return Sighting(self.fingerprint + later.fingerprint, self.ends + later.ends, *found)


class FingerprintSink(Sink):
    def __init__(self, names: Collection[str], known: Hashes = NO_HASHES) -> None:
        """`known` is in ascending order, and holds every witness of the earlier files."""
        self._names, self._known = set(names), known
        self.sightings: dict[str, Sighting] = {}  # by the file's name

    def open(self) -> None:
        self._found = defaultdict[str, Sighting](Sighting)
        self._origin, self._previous = "", (NO_HASHES, NO_HASHES)  # the last rows of a batch
        self._among = KnownHashes(self._known).rows_in

    def add(self, cells: Cells) -> None:
        cells = cells.as_read or cells
        if cells.origin not in self._names or not len(cells.user):
            return
        before = self._previous if self._origin == cells.origin else (NO_HASHES, NO_HASHES)
        (plain, stamped), start = row_hashes(cells, *before), len(before[0])
        self._origin, self._previous = cells.origin, (plain[-CONTEXT:], stamped[-CONTEXT:])
        clock = cells.stamps.clock if cells.stamps else SEGMENTS if cells.segments else ""

        total, echoes, minima = surveyed = survey(plain, start)
        found = witnesses_of(plain, stamped, start, minima)
        pairs = opening_pairs(frozen(cells.user), frozen(cells.item)).tolist()
        opening, count = plain[start : start + RUN].tolist(), len(cells.user)
        witnesses, stamps = found[:, :3].tolist(), found[:, 3].tolist() if clock else []
        rows = Fingerprint(count, total, opening, pairs, witnesses, clock, stamps, echoes)
        total, echoes, minima = survey(stamped, start) if clock else surveyed
        first, last = (each.tolist() for each in records_of(stamped, start, minima))
        closing = stamped[start:][-CONTEXT:].tolist()
        edges = _edges(stamped[start:], cells.stamps)
        ends = FileEnds(count, total, clock, first, last, closing, echoes, *edges)
        self._found[cells.origin] += Sighting(rows, ends, *self._met(plain, stamped, start))

    def _met(self, plain: Hashes, stamped: Hashes, start: int) -> tuple[Any, ...]:
        if not len(self._known):
            return ()
        met = start + self._among(plain[start:])
        rows, times = np.unique(plain[met], return_counts=True)
        runs, stamps = (
            set(hashes[self._among(hashes)].tolist())
            for hashes in (runs_at(plain, met), stamped[met])
        )
        return Counter(dict(zip(rows.tolist(), times.tolist(), strict=True))), runs, stamps

    def close(self, shards: int) -> dict[str, Sighting]:
        return self._found

    def collect(self, pieces: list[dict[str, Sighting]]) -> None:
        self.sightings = defaultdict(Sighting)
        for name, sighting in (each for piece in pieces for each in piece.items()):
            self.sightings[name] += sighting


def _edges(hashes: Hashes, stamps: Stamps | None) -> list[list[list[int]]]:
    if stamps is None or stamps.clock != SECONDS:
        return []
    times = frozen(stamps.keys)
    return [
        [*map(list, zip(times[rows].tolist(), hashes[rows].tolist(), strict=True))]
        for rows in (edge_of(hashes, times, outward) for outward in (EARLY, LATE))
    ]
