"""Hashes a batch of rows, and picks out those that its fingerprints keep."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.hashes import Hashes, pair_hash
from streamppm.engine.copies.file_ends import CONTEXT, CONTEXT_BITS, MOST_TIES, TIE_BREAKS
from streamppm.engine.copies.fingerprints import RUN, WITNESSES
from streamppm_connectors.cells import Cells
from streamppm_native.arrays import Ints, frozen
from streamppm_native.kernels import brief_kernel, inline, kernel, mix, u64

BLOCK = 128  # rows. Few blocks hold a record or a witness, and their minima tell which.
LONGEST_EDGE = 128  # about ln n rows lie on one
NO_HASHES = np.empty(0, np.uint64)
NO_STAMPS = np.empty(0, np.int64)


def row_hashes(
    cells: Cells, plain_before: Hashes = NO_HASHES, stamped_before: Hashes = NO_HASHES
) -> tuple[Hashes, Hashes]:
    """Those of the rows as the statistics see them, and stamped, after some earlier ones."""
    time = NO_STAMPS if cells.time is None else cells.time
    user, item, value, time = map(frozen, (*cells[:3], time))
    plain = _hashed(user, item, value, time, plain_before)
    stamps = None if cells.stamps is None else cells.stamps.keys
    if cells.segments:
        stamps = cells.segments.by_row() + (0 if stamps is None else stamps)
    if stamps is None:
        return plain, plain
    return plain, _stamped(plain[len(plain_before) :], frozen(stamps), stamped_before)


@kernel
def _hashed(
    user: NDArray[Any], item: NDArray[Any], value: NDArray[Any], time: Ints, before: Hashes
) -> Hashes:
    """What another format may round is left out: a value's last digits, and parts of a second."""
    with_before = np.empty(len(before) + len(user), np.uint64)
    with_before[: len(before)], hashes = before, with_before[len(before) :]
    rounded = np.empty(len(user), np.float32)
    for row in range(len(user)):
        rounded[row] = np.float32(value[row]) + np.float32(0)
    bits = rounded.view(np.uint32)
    for row in range(len(user)):
        hashes[row] = pair_hash(np.int64(user[row]), np.int64(item[row])) + u64(bits[row])
    for row in range(len(time)):
        hashes[row] += u64(time[row] // 10**9) << u64(32)
    for row in range(len(user)):
        hashes[row] = mix(hashes[row] + u64(1))
    return with_before


@kernel
def _stamped(plain: Hashes, stamps: Ints, before: Hashes) -> Hashes:
    with_before = np.empty(len(before) + len(plain), np.uint64)
    with_before[: len(before)], hashes = before, with_before[len(before) :]
    for row in range(len(plain)):
        hashes[row] = mix(plain[row] + u64(stamps[row]))
    return with_before


@brief_kernel
def opening_pairs(user: NDArray[Any], item: NDArray[Any]) -> Hashes:
    """As `pair_hashes`, which would give up the GIL for these few rows of every file."""
    hashes = np.empty(min(len(user), RUN), np.uint64)
    for row in range(len(hashes)):
        hashes[row] = pair_hash(np.int64(user[row]), np.int64(item[row]))
    return hashes


@brief_kernel
def survey(hashes: Hashes, start: int) -> tuple[int, int, Hashes]:
    """From `start` on: their sum, how many equal the one before, and the lowest of each block."""
    total, minima = u64(0), np.empty(-((start - len(hashes)) // BLOCK), np.uint64)
    for number in range(len(minima)):
        block, lowest = hashes[start + number * BLOCK :][:BLOCK], ~u64(0)
        for row in range(len(block)):
            total, lowest = total + block[row], min(lowest, block[row])
        minima[number] = lowest
    echoes, own = 0, hashes[start:]
    for row in range(len(own) - 1):
        echoes += own[row] == own[row + 1]
    return total, echoes, minima


@inline
def _run_at(hashes: Hashes, row: int) -> Any:
    run = u64(0)
    for back in range(RUN if row >= RUN - 1 else 0):
        run += u64(2 * back + 1) * hashes[row - back]
    return run


@brief_kernel
def runs_at(hashes: Hashes, rows: Ints) -> Hashes:
    runs = np.empty(len(rows), np.uint64)
    for number in range(len(rows)):
        runs[number] = _run_at(hashes, rows[number])
    return runs


@brief_kernel
def witnesses_of(plain: Hashes, stamped: Hashes, start: int, minima: Hashes) -> NDArray[np.uint64]:
    """A row for each, in ascending order: its hash, its run, its count and its stamp."""
    found, size, ceiling = np.zeros((4, WITNESSES + 1), np.uint64), 0, ~u64(0)
    for block in range(len(minima)):
        begin = start + block * BLOCK
        for row in range(begin, min(begin + BLOCK, len(plain)) if minima[block] <= ceiling else 0):
            if plain[row] > ceiling:
                continue
            at = 0
            while at < size and found[0, at] < plain[row]:
                at += 1
            if at == size or found[0, at] != plain[row]:
                for moved in range(size, at, -1):
                    for column in range(4):
                        found[column, moved] = found[column, moved - 1]
                found[0, at], found[1, at] = plain[row], _run_at(plain, row)
                found[2, at], found[3, at] = 0, stamped[row]
                size = min(size + 1, WITNESSES)
                ceiling = found[0, size - 1] if size == WITNESSES else ceiling
            found[2, at], found[3, at] = found[2, at] + u64(1), min(found[3, at], stamped[row])
    return found[:, :size].T


@inline
def _record_at(hashes: Hashes, row: int, start: int) -> tuple[Any, ...]:
    context, depth = u64(0), min(row, CONTEXT - 1)
    for back in range(depth + 1):
        context += hashes[row - back] << u64(CONTEXT_BITS * back)
    return hashes[row], u64(row - start), context, u64(depth)


@brief_kernel
def records_of(hashes: Hashes, start: int, minima: Hashes) -> tuple[Hashes, Hashes]:
    first, last = [_record_at(hashes, start, start)], [_record_at(hashes, len(hashes) - 1, start)]
    lowest = hashes[start]
    for block in range(len(minima)):
        begin = start + block * BLOCK
        for row in range(begin, min(begin + BLOCK, len(hashes)) if minima[block] < lowest else 0):
            if hashes[row] < lowest:
                lowest = hashes[row]
                first.append(_record_at(hashes, row, start))
    lowest, ties = hashes[-1], 1
    for block in range(len(minima) - 1, -1, -1):
        begin = start + block * BLOCK
        end = min(begin + BLOCK, len(hashes) - 1) if minima[block] <= lowest else begin
        for row in range(end - 1, begin - 1, -1):
            if hashes[row] < lowest or (hashes[row] == lowest and ties < MOST_TIES):
                lowest, ties = hashes[row], ties + 1 if hashes[row] == lowest else 1
                last.append(_record_at(hashes, row, start))
    return np.array(first), np.array(last)[::-1]


@kernel
def edge_of(hashes: Hashes, times: Ints, outward: int) -> Ints:
    """The rows that are lower than all those further out in time, the outermost first."""
    rows, reaches, size = np.empty(LONGEST_EDGE, np.int64), np.empty(LONGEST_EDGE, np.int64), 0
    pivot_reach, pivot = -(2**63 - 1), ~u64(0)  # the middle of the edge, which hides nearly all
    is_rising = outward * (times[-1] - times[0]) > 0
    for step in range(len(hashes)):
        row = u64(len(hashes) - 1 - step if is_rising else step)
        reach = outward * times[row] * TIE_BREAKS + np.int64(hashes[row] % u64(TIE_BREAKS))
        if (reach <= pivot_reach) & (hashes[row] >= pivot):
            continue
        at = 0
        while at < size and reaches[at] > reach:
            at += 1
        if at and hashes[rows[at - 1]] <= hashes[row]:
            continue
        lower = at
        while lower < size and hashes[rows[lower]] >= hashes[row]:
            lower += 1
        rest = min(size - lower, LONGEST_EDGE - 2 - at)
        for count in range(rest if lower != at + 1 else 0):
            moved = count if lower > at else rest - 1 - count
            rows[at + 1 + moved], reaches[at + 1 + moved] = (
                rows[lower + moved],
                reaches[lower + moved],
            )
        rows[at], reaches[at], size = row, reach, at + 1 + rest
        pivot_reach, pivot = reaches[size // 2], hashes[rows[size // 2]]
    return rows[:size]
