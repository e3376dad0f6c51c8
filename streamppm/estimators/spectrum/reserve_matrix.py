"""The reserve as a matrix. It may be large, so it is put in order a range of users at a time."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators import panel
from streamppm.accumulators.hashes import ALL_HASHES, Hashes, id_hashes
from streamppm.accumulators.id_table import Records
from streamppm.accumulators.links import ITEM_BITS, ITEM_MASK
from streamppm.accumulators.numbering import Numbering
from streamppm.accumulators.reserve import Reserve
from streamppm.accumulators.statistics import Statistics
from streamppm.estimators.spectrum.matrix import (
    Indices,
    PanelMatrix,
    Singles,
    Starts,
    firsts_of,
    folds_of,
    in_order,
    mean_of_repeats,
    standardized,
)
from streamppm.estimators.spectrum.subspace import Mapper
from streamppm_native.arrays import Ints, frozen
from streamppm_native.kernels import kernel, u64

MOST_COLUMNS = 1 << 18  # the busiest items: each takes memory for every direction that is sought
RANGE_CELLS = 1 << 15
LEAST_GAIN = 1.25  # times the panel's cells, unless it has them all
PRECISION = 1e-5  # of the values' size: with a lower standard deviation, float32 would blur them
# Gives the entries of cells from their rows' starts, their columns and their values.
Entries = Callable[[Starts, Indices, Singles], Singles]


def adds_to_panel(statistics: Statistics) -> bool:
    cells, sample, single = statistics.moments, statistics.panel, np.finfo(np.float32)
    size = max(cells.maximum, -cells.minimum)
    is_sharp = cells.is_constant or cells.variance**0.5 > PRECISION * size
    is_in_range = float(single.tiny) / PRECISION < size < float(single.max) * PRECISION
    wanted = min(LEAST_GAIN * (len(sample.user) + 1), cells.n)
    is_larger = sample.ceiling < ALL_HASHES and len(statistics.reserve.keys) >= wanted
    return is_sharp and is_in_range and is_larger


def may_be_larger(statistics: Statistics) -> bool:
    """Whether the reserve has left out users though it had room, as if begun from a panel."""
    reserve = statistics.reserve
    return reserve.level > 0 and len(reserve.keys) < reserve.limit / 2


def reserve_matrix(
    statistics: Statistics, entries: Entries | None, seed: int, each: Mapper
) -> tuple[PanelMatrix, int, int]:
    """Also the reserve's users, and the first rows, which are a quarter of them. Without `entries`,
    it marks the values other than 0."""
    reserve, (items, width) = statistics.reserve, _busiest(statistics.items.records)
    count = 4 * (len(reserve.keys) // RANGE_CELLS // 4 + 1)
    scale = count / ((reserve.ceiling >> ITEM_BITS) + 2)
    order, edges = _by_range(frozen(reserve.keys), scale, count)
    columns, values, folds = (np.empty(len(order), kind) for kind in ("u4", "f4", "u1"))
    sort = partial(_rows, reserve, items, width, entries is None, seed)
    sizes, users, cells = [], 0, 0
    for own_users, own_sizes, *own in each(sort, (order[a:b] for a, b in pairwise(edges))):
        for target, source in zip((columns, values, folds), own, strict=True):
            target[cells : cells + len(source)] = source
        sizes.append(own_sizes.astype(np.int32))
        users, cells = users + own_users, cells + len(own[0])
    starts = np.cumsum(np.concatenate([[0], *sizes], dtype=np.int32), dtype=np.int32)
    columns = columns[:cells]
    found = standardized(entries(starts, columns, values[:cells])) if entries and cells else None
    quarter = sum(map(len, sizes[: count // 4]))
    return PanelMatrix(starts, columns, found, folds[:cells], width), users, quarter


def _busiest(items: Records) -> tuple[Numbering, int]:
    """Their bits in a key, numbered from the busiest on, so that those lie close in memory."""
    bits = (id_hashes(items["key"]) >> u64(64 - ITEM_BITS)).view(np.int64)
    numbering = Numbering()
    return numbering, len(numbering.add(bits[np.lexsort((bits, -items["n"]))[:MOST_COLUMNS]]))


def _rows(
    reserve: Reserve, items: Numbering, width: int, drops_zeros: bool, seed: int, cells: Indices
) -> tuple[int, Ints, Indices, NDArray[Any], NDArray[Any]]:
    """The users, the size of each row, and the cells' columns, values and folds."""
    keys, values = reserve.keys.take(cells), reserve.values.take(cells)
    columns = items.numbers((keys & u64(ITEM_MASK)).view(np.int64))
    columns[(columns < 0) | ((values == 0) & drops_zeros)] = width  # to be left out
    users, bits = (keys >> u64(ITEM_BITS)).view(np.int64), width.bit_length()
    users -= users.min(initial=1 << 62)
    pairs, order = in_order(users << bits | columns, int(users.max(initial=0)) + 1 << bits)
    count, firsts = len(firsts_of(pairs >> bits)), firsts_of(pairs)
    values = mean_of_repeats(values.take(order), firsts)
    kept = np.flatnonzero(pairs.take(firsts) & (1 << bits) - 1 != width)
    owners, order = pairs.take(firsts) >> bits, order.take(firsts)
    kept = _capped(kept, firsts_of(owners.take(kept)), keys, order)
    sizes, places = _by_size(firsts_of(owners.take(kept)), len(kept))
    order = order.take(kept := kept.take(places))
    folds = folds_of(keys.take(order), seed)
    return count, sizes, columns.take(order).view(np.uint32), values.take(kept), folds


def _capped(cells: Ints, starts: Ints, keys: Hashes, order: Ints) -> Ints:
    """As in the panel, a crawler keeps only some of its cells, chosen by hash."""
    ends, stay = np.append(starts[1:], len(cells)), np.ones(len(cells), bool)
    for row in np.flatnonzero(ends - starts > panel.USER_CELLS):
        own = slice(starts[row], ends[row])
        hashes = id_hashes(keys[order[cells[own]]].view(np.int64))
        stay[own] = hashes < np.partition(hashes, panel.USER_CELLS)[panel.USER_CELLS]
    return cells[stay]


def _by_size(starts: Ints, cells: int) -> tuple[Ints, Ints]:
    """The rows' sizes, and their cells. Loops over short rows are far quicker if those of one size
    come together. A user's only cell says nothing of factors, and is left out."""
    sizes = np.diff(starts, append=cells)
    rows = np.argsort(sizes.clip(max=255).astype(np.uint8), kind="stable")[np.sum(sizes == 1) :]
    ends = np.cumsum(sizes := sizes.take(rows))
    return sizes, np.repeat(starts.take(rows) + sizes - ends, sizes) + np.arange(sizes.sum())


@kernel
def _by_range(keys: Hashes, scale: float, ranges: int) -> tuple[Indices, Ints]:
    """The cells in the order of their users' ranges. Also where each starts, and the last ends."""
    starts = np.zeros(ranges + 1, np.int64)
    for cell in range(len(keys)):
        starts[u64(np.int64(keys[cell] >> u64(ITEM_BITS)) * scale) + u64(1)] += 1
    for before in range(ranges):
        starts[before + 1] += starts[before]
    order, free = np.empty(len(keys), np.uint32), starts.copy()
    for cell in range(len(keys)):
        place = u64(np.int64(keys[cell] >> u64(ITEM_BITS)) * scale)
        order[u64(free[place])] = cell
        free[place] += 1
    return order, starts
