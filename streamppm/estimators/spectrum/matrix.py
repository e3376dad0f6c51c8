"""A sample's cells as a weighted sparse matrix, with a tenth of them held out."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.hashes import id_hashes, pair_hashes
from streamppm.accumulators.numbering import ranks_of
from streamppm.predictive.popularity import Tally
from streamppm_native.arrays import Floats, Ints, frozen
from streamppm_native.kernels import kernel, u64

FOLDS = 10
BIAS_PASSES = 6
ROUNDING = 1e-4  # of the values' standard deviation
Indices = NDArray[np.uint32]
Starts = NDArray[np.int32]
Singles = NDArray[np.float32]
Folds = NDArray[np.uint8]


class Weighted(NamedTuple):
    """Compressed sparse rows."""

    starts: Starts
    columns: Indices
    entries: Singles


@dataclass(frozen=True)
class PanelMatrix:
    """Compressed sparse rows, with a cell for each pair, in an order that the log's does not
    affect. `values` are in standard deviations, or None where only presence counts."""

    starts: Starts
    columns: Indices
    values: Singles | None
    folds: Folds
    width: int

    @classmethod
    def of(cls, user: Ints, item: Ints, value: Floats | None, seed: int) -> Self:
        """The columns are the narrower side."""
        sides = sorted([ranks_of(user), ranks_of(item)], key=lambda side: -side[1])
        (rows, height), (columns, width) = sides
        pairs, order = in_order(rows.astype(np.int64) * width + columns, height * width)
        firsts = firsts_of(pairs)
        values = None if value is None else standardized(mean_of_repeats(value[order], firsts))
        order = order[firsts]
        folds = folds_of(pair_hashes(frozen(user), frozen(item))[order], seed)
        starts = np.cumsum(np.append(0, np.bincount(rows[order])), dtype=np.int32)
        return cls(starts, columns[order], values, folds, width)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.width

    def first_rows(self, count: int) -> Self:
        kept = slice(self.starts[count])
        values = None if self.values is None else self.values[kept]
        starts = self.starts[: count + 1]
        return type(self)(starts, self.columns[kept], values, self.folds[kept], self.width)

    @cached_property
    def _sizes(self) -> tuple[Tally, Tally]:
        """Of the rows, and of the columns."""
        by_column = np.zeros(self.width, np.int64)
        for some in np.array_split(self.columns, len(self.columns) // (1 << 20) + 1):
            by_column += np.bincount(some, minlength=self.width)
        return Tally.of(np.diff(self.starts)), Tally.of(by_column)

    @property
    def linkage(self) -> float:
        """The geometric mean of the other cells in a cell's row, and those in its column."""
        pairs = (float(ids * n @ (n - 1.0)) for n, ids in self._sizes)
        return math.sqrt(math.prod(pairs)) / len(self.columns)

    @property
    def typical_linkage(self) -> float:
        """Of a typical cell: a few busy ids do not raise it."""
        logs = sum(float(ids * n @ np.log((n - 1).clip(min=1))) for n, ids in self._sizes)
        return math.exp(logs / 2 / len(self.columns))

    @property
    def trivial_directions(self) -> int:
        """Those that popularity and activity give by themselves."""
        if self.values is not None:
            return 0
        # A chance cannot pass 1, so where their product would, it bends into one more direction.
        return 2 + (math.prod(int(n[-1]) for n, _ in self._sizes) > len(self.columns))

    def split(self, fold: int, favours_busy: bool = False) -> tuple[Weighted, Weighted]:
        """The cells to learn from, and those held out. The first alone set biases and weights."""
        entries = np.ones(len(self.columns), np.float32)
        cells = (self.starts, self.columns, self.folds, fold)
        if self.values is not None:
            _fit_residuals(*cells, self.values, entries, *map(np.zeros, self.shape))
        _add_squares(*cells, entries, *(sums := list(map(np.zeros, self.shape))))
        # Adding the mean to each id's sum of squares keeps rare ids from the leading directions.
        # The root mean square does so more firmly, where a tail is long.
        for own in sums:  # in place, since there may be millions of rows
            own += (math.sqrt(own @ own / len(own)) if favours_busy else own.mean()) or math.inf
            np.reciprocal(np.sqrt(own, own), own)
        size = int(np.count_nonzero(self.folds == fold))
        starts = np.zeros_like(self.starts)
        columns, held = np.empty(size + 1, np.uint32), np.empty(size + 1, np.float32)
        training = Weighted(self.starts, self.columns, entries)
        _divide(self.folds, fold, sums[0], sums[1], training, Weighted(starts, columns, held))
        return training, Weighted(starts, columns[:size], held[:size])


def in_order(pairs: Ints, bound: int) -> tuple[Ints, Ints]:
    """Sorted, and where they were. A sort of both in one word is four times as fast as argsort."""
    bits = len(pairs).bit_length()
    if bound << bits >= 1 << 63:
        return pairs[order := np.argsort(pairs)], order
    (both := pairs << bits | np.arange(len(pairs))).sort()
    return both >> bits, both & (1 << bits) - 1


def firsts_of(ascending: Ints) -> Ints:
    """Where each run of equal ones starts."""
    return np.flatnonzero(np.append(len(ascending) > 0, ascending[1:] != ascending[:-1]))


def mean_of_repeats(values: NDArray[Any], firsts: Ints) -> NDArray[Any]:
    """For each run of rows that repeat a pair."""
    if len(firsts) == len(values):
        return values
    sums = np.add.reduceat(values, firsts, dtype=np.float64)
    return np.asarray(sums / np.diff(firsts, append=len(values)))


def standardized(values: NDArray[Any]) -> Singles:
    """It overwrites them."""
    values -= values.mean(dtype=np.float64)
    values /= max(values.max(), -values.min()) or 1  # so that no square overflows
    values /= math.sqrt(np.einsum("i,i", values, values, dtype=np.float64) / len(values)) or 1
    return values.astype(np.float32, copy=False)


def folds_of(hashes: NDArray[np.uint64], seed: int) -> Folds:
    mixed = id_hashes(hashes.view(np.int64) + seed)
    return np.asarray(mixed - mixed // u64(FOLDS) * u64(FOLDS), np.uint8)  # `%` is far slower


# Plain loops: a kernel that uses NumPy's reductions takes a fifth of a second to load.
@partial(kernel, fastmath={"reassoc", "contract", "nsz"})
def _fit_residuals(
    starts: Starts,
    columns: Indices,
    folds: Folds,
    fold: int,
    values: Singles,
    residuals: Singles,
    row_biases: Floats,
    column_biases: Floats,
) -> None:
    """The values less their mean and both sides' biases, or 0 if only rounding is left."""
    total = learned = 0.0
    row_cells, column_cells = np.zeros(len(row_biases)), np.zeros(len(column_biases))
    for row in range(len(row_biases)):
        for cell in range(u64(starts[row]), u64(starts[row + 1])):
            total += (folds[cell] != fold) * values[cell]
            row_cells[row] += folds[cell] != fold
            column_cells[columns[cell]] += folds[cell] != fold
        learned += row_cells[row]
    mean, sums = total / max(learned, 1), np.zeros(max(len(row_biases), len(column_biases)))
    for step in range(2 * BIAS_PASSES):
        biases, cells = (row_biases, row_cells) if step % 2 else (column_biases, column_cells)
        misfit = 0.0
        for row in range(len(row_biases)):
            base, own = mean + row_biases[row], 0.0
            for cell in range(u64(starts[row]), u64(starts[row + 1])):
                rest = values[cell] - base - column_biases[columns[cell]]
                misfit += rest * rest
                if step % 2:
                    own += (folds[cell] != fold) * rest
                else:
                    sums[columns[cell]] += (folds[cell] != fold) * rest
            sums[row] += own
        misfit /= len(values)
        # At most the noise over the biases' variance: more would leave what passes for a factor.
        pseudo_cells = 1.0 if misfit > 0.5 else misfit / (1 - misfit) + 1e-12
        for each in range(len(biases)):
            biases[each] = (sums[each] + cells[each] * biases[each]) / (cells[each] + pseudo_cells)
            sums[each] = 0
    total = squares = 0.0
    for row in range(len(row_biases)):
        for cell in range(u64(starts[row]), u64(starts[row + 1])):
            rest = values[cell] - mean - row_biases[row] - column_biases[columns[cell]]
            residuals[cell], total, squares = rest, total + rest, squares + rest * rest
    if squares - total * total / len(values) <= ROUNDING**2 * len(values):
        for cell in range(len(values)):
            residuals[cell] = 0


@kernel
def _add_squares(
    starts: Starts,
    columns: Indices,
    folds: Folds,
    fold: int,
    entries: Singles,
    by_row: Floats,
    by_column: Floats,
) -> None:
    for row in range(len(by_row)):
        total = 0.0
        for cell in range(u64(starts[row]), u64(starts[row + 1])):
            square = (folds[cell] != fold) * np.float64(entries[cell]) ** 2
            total += square
            by_column[columns[cell]] += square
        by_row[row] = total


@kernel
def _divide(
    folds: Folds, fold: int, by_row: Floats, by_column: Floats, cells: Weighted, held_out: Weighted
) -> None:
    """Weighs the cells, and moves the fold's out, leaving a 0 for each."""
    (starts, columns, entries), (their_starts, theirs, their_entries) = cells, held_out
    size = u64(0)
    for row in range(len(by_row)):
        for cell in range(u64(starts[row]), u64(starts[row + 1])):
            column = theirs[size] = columns[cell]
            entry = their_entries[size] = entries[cell] * by_row[row] * by_column[column]
            entries[cell] = entry * (folds[cell] != fold)
            size += u64(folds[cell] == fold)
        their_starts[row + 1] = size
