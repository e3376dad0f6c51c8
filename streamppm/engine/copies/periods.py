"""Finds files that hold the same rows for some period, in whatever order."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from streamppm.engine.copies.comparing import (
    ReadFile,
    Resembling,
    related,
    resemblance,
    shared_rows,
)
from streamppm.engine.copies.file_ends import FileEnds
from streamppm.engine.copies.fingerprints import SOME_RUNS
from streamppm.engine.copies.hashing import NO_HASHES, row_hashes
from streamppm.errors import InputError, RunWarning
from streamppm_connectors.cells import Cells
from streamppm_connectors.reading import Log

SAMPLE = 4096  # of a file's rows in the period: those of lowest hash
MOST_READ = 8  # pairs of files. If so many share rows only by chance, that is a habit of the log.
BEYOND_CHANCE = 1e-6


def compare_periods(
    log: Log, files: Sequence[ReadFile], counted: Resembling
) -> tuple[InputError | None, list[RunWarning]]:
    """The refusal of two files that share rows, and a warning if two may."""
    others, warnings = related([file for file in files if file.ends.latest], _keys), []
    pairs = [(file, each) for file in others for each in others[file] if each.name < file.name]
    pairs += [(file, each) for file in counted for each in counted[file]]
    pairs = [(file, other) for file, other in pairs if common_period(file.ends, other.ends)]
    pairs.sort(key=lambda pair: (pair[1].part is None, -len(_keys(pair[0]) & _keys(pair[1]))))
    for file, other in pairs[:MOST_READ]:
        if (is_shared := _is_shared(log, file, other)) is None:
            warnings = [resemblance(file.name, other.name)]
        elif is_shared:
            return shared_rows(file, other), warnings
    return None, warnings


def _is_shared(log: Log, file: ReadFile, other: ReadFile) -> bool | None:
    """None if it cannot be told."""
    period = common_period(file.ends, other.ends)
    theirs = _sample(log, other, period)
    if theirs is None or (ours := _sample(log, file, period)) is None:
        return surely_overlap(file.ends, other.ends) or None
    ceiling = min(max(each) if each.total() == SAMPLE else 2**64 for each in (ours, theirs))
    both = (Counter({row: n for row, n in of.items() if row < ceiling}) for of in (ours, theirs))
    few, many = sorted(both, key=Counter.total)
    # The chance that one more row would be a new one, as Good and Turing estimate it.
    novelty = sum(times == 1 for times in many.values()) / (many.total() + 1)
    if not few or (few - many).total() > novelty / 4 * few.total():
        return False
    return (1 - novelty) ** len(few & many) < BEYOND_CHANCE or (None if novelty > 0.6 else False)


def _sample(log: Log, file: ReadFile, period: range) -> Counter[int] | None:
    if file.part is None:
        return None
    lowest = NO_HASHES

    def add(cells: Cells) -> None:
        nonlocal lowest
        if cells.stamps:
            within = (cells.stamps.keys >= period.start) & (cells.stamps.keys < period.stop)
            lowest = np.sort(np.append(lowest, row_hashes(cells)[1][within]))[:SAMPLE]

    try:
        log.read_again(file.part, add, log.kept.get(file.name, range(file.ends.count)))
    except InputError:
        return None
    return Counter(lowest.tolist()) or None


def _keys(file: ReadFile) -> set[int]:
    return file.ends.edge_keys.union(file.fingerprint.stamps)


def common_period(one: FileEnds, other: FileEnds) -> range:
    """In seconds. It is empty unless, for all their edges show, one's rows then are the other's."""
    if not (one.latest and other.latest):
        return range(0)
    first, last = (
        max(one.earliest[0][0], other.earliest[0][0]),
        min(one.latest[0][0], other.latest[0][0]),
    )
    period = range(first, last + 1)
    for part, whole in ((one, other), (other, one)):
        within = {(time, row) for time, row in part.earliest + part.latest if time in period}
        if sum(not whole.may_hold(*each) for each in within) <= 1:  # which may have come late
            return period
    return range(0)


def surely_overlap(one: FileEnds, other: FileEnds) -> bool:
    """Judged by their edges alone."""
    shared, period = len(one.edge_keys & other.edge_keys), common_period(one, other)
    if one.is_coarse or len(period) == 1:
        return bool(period) and shared >= SOME_RUNS and not (one.echoes or other.echoes)
    return bool(period and shared)
