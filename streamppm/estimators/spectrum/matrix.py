"""The panel as a weighted sparse matrix, with a tenth of its cells held out."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.hashes import id_hashes, pair_hashes
from streamppm.accumulators.numbering import Numbering
from streamppm_native.arrays import Floats, Ints, Mask, frozen
from streamppm_native.kernels import kernel

FOLDS = 10
BIAS_PASSES = 6
ROUNDING = 1e-4  # of the values' standard deviation
Indices = NDArray[np.uint32]


class Weighted(NamedTuple):
    """Compressed sparse rows."""

    starts: Ints
    columns: Indices
    entries: NDArray[np.float32]


@dataclass(frozen=True)
class PanelMatrix:
    """A cell for each pair, in an order that the log's does not affect.

    The columns are the narrower side. `values` is None where only presence counts.
    """

    rows: Indices
    columns: Indices
    values: Floats | None
    folds: NDArray[np.uint8]
    shape: tuple[int, int]

    @classmethod
    def of(cls, user: Ints, item: Ints, value: Floats | None, seed: int) -> Self:
        sides = sorted([_numbered(user), _numbered(item)], key=lambda side: -side[1])
        (rows, height), (columns, width) = sides
        pairs = rows.astype(np.int64) * width + columns
        order = np.argsort(pairs)
        firsts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
        if value is not None:  # rows that repeat a pair give their mean
            value = np.add.reduceat(value[order], firsts) / np.diff(firsts, append=len(order))
        order = order[firsts]
        hashes = pair_hashes(frozen(user), frozen(item))[order].view(np.int64)
        folds = (id_hashes(hashes + seed) % FOLDS).astype(np.uint8)
        return cls(rows[order], columns[order], value, folds, (height, width))

    @property
    def linkage(self) -> float:
        """The geometric mean of the other cells in a cell's row, and those in its column."""
        counts = (np.bincount(side).astype(float) for side in (self.rows, self.columns))
        return math.sqrt(math.prod(float(n @ (n - 1)) for n in counts)) / len(self.rows)

    @property
    def trivial_directions(self) -> int:
        """Those that popularity and activity give by themselves."""
        if self.values is not None:
            return 0
        # A chance cannot pass 1, so where their product would, it bends into one more direction.
        busiest = math.prod(int(np.bincount(side).max()) for side in (self.rows, self.columns))
        return 2 + (busiest > len(self.rows))

    def split(self, fold: int) -> tuple[Weighted, Weighted]:
        """The cells to learn from, and those held out. The first alone set biases and weights."""
        learned = self.folds != fold
        entries = np.ones(len(learned)) if self.values is None else self._residuals(learned)
        squares = np.square(entries, out=np.zeros(len(entries)), where=learned)
        sums = (np.bincount(side, squares) for side in (self.rows, self.columns))
        # Adding the mean to each id's sum of squares keeps rare ids from the leading directions.
        by_row, by_column = ((each + (each.mean() or math.inf)) ** -0.5 for each in sums)
        cells = (self.rows, self.columns, entries, by_row, by_column)
        training, held_out = (Weighted(*_compress(*cells, kept)) for kept in (learned, ~learned))
        return training, held_out

    def _residuals(self, learned: Mask) -> Floats:
        """The values in standard deviations, less their mean and both sides' biases."""
        assert self.values is not None
        values = self.values - (self.values[learned].mean() if learned.any() else 0)
        values /= values.std() or 1
        row_biases, column_biases = map(np.zeros, self.shape)
        for _ in range(BIAS_PASSES):
            _fit_biases(self.columns, column_biases, self.rows, row_biases, values, learned)
            _fit_biases(self.rows, row_biases, self.columns, column_biases, values, learned)
        values -= row_biases[self.rows] + column_biases[self.columns]
        return values if values.std() > ROUNDING else 0 * values


def _numbered(keys: Ints) -> tuple[Indices, int]:
    """Each key's rank among the distinct keys, and their number."""
    distinct, ranks = np.sort(keys[Numbering().add(keys)]), Numbering()
    ranks.add(distinct)
    return ranks.numbers(keys).view(np.uint32), len(distinct)


# Plain loops: a kernel that uses NumPy's reductions takes a fifth of a second to load.
@kernel
def _fit_biases(
    own: Indices, biases: Floats, other: Indices, theirs: Floats, values: Floats, learned: Mask
) -> None:
    sums, misfit = np.zeros((len(biases), 2)), 0.0
    for cell in range(len(values)):
        rest = values[cell] - theirs[other[cell]]
        sums[own[cell], 0] += learned[cell] * rest
        sums[own[cell], 1] += learned[cell]
        misfit += (rest - biases[own[cell]]) ** 2 / len(values)
    # At most the noise over the biases' variance: more would leave a part that passes for a factor.
    pseudo_cells = 1.0 if misfit > 0.5 else misfit / (1 - misfit) + 1e-12
    for each in range(len(biases)):
        biases[each] = sums[each, 0] / (sums[each, 1] + pseudo_cells)


@kernel
def _compress(
    rows: Indices, columns: Indices, values: Floats, by_row: Floats, by_column: Floats, kept: Mask
) -> tuple[Ints, Indices, NDArray[np.float32]]:
    starts, size = np.zeros(len(by_row) + 1, np.int64), 0
    indices, entries = np.empty(len(values), np.uint32), np.empty(len(values), np.float32)
    for cell in range(len(values)):
        row, column = rows[cell], columns[cell]
        indices[size], entries[size] = column, values[cell] * by_row[row] * by_column[column]
        size += kept[cell]
        starts[row + 1] = size  # every row has a cell, kept or not
    return starts, indices[:size], entries[:size]
