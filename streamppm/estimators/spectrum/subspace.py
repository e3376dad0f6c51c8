"""A sparse matrix's leading directions, and their value on held-out cells."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.id_table import aligned_zeros
from streamppm.estimators.spectrum.matrix import FOLDS, Indices, Singles, Weighted
from streamppm_native.arrays import Floats
from streamppm_native.kernels import LOOKAHEAD, inline, kernel, prefetch, u64
from streamppm_native.vectors import WIDTH, load_vector, plus_scaled, store_vector, zero_vector

SLAB, CHUNK = WIDTH, 2048  # directions and ids a task: fixed, so that threads change no digit
DEGREE = 6  # of a filter
MOST_GAIN = 1e4  # of the strongest direction in one filter: float32 must still hold the weakest
Dense = NDArray[np.float32]
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # `map`, or a pool's


class Curve(NamedTuple):
    """For each direction, strongest first."""

    singular_values: Floats
    held_out: Floats  # on the same scale
    variance: Floats  # of `held_out`, from the choice of cells


class Subspace:
    """Turns a random `basis`, which it overwrites, toward the leading eigenvectors of MᵀM."""

    def __init__(self, matrix: Weighted, basis: Dense, each: Mapper) -> None:
        self._matrix, self._basis, self._each = matrix, basis, each
        self._slabs = [slice(start, start + SLAB) for start in range(0, basis.shape[1], SLAB)]
        self._chunks = [slice(start, start + CHUNK) for start in range(0, len(basis), CHUNK)]

    def iterate(self, passes: int) -> None:
        """With the shifts of Feng, Yu, Xie and Tang, "Algorithm 1043: Faster Randomized SVD with
        Dynamic Shifts"."""
        shift = 0.0
        for iteration in range(passes):
            list(self._each(partial(self._multiply, self._basis, shift), self._slabs))
            # Rounding is higher at first, while every column holds every axis.
            shortest = self._orthonormalize(1e-12 if iteration else 1e-6)
            if iteration and shortest:
                shift = max(shift, (shift + shortest) / 2)

    def sharpen(self, passes: int) -> None:
        """Chebyshev filters find a direction that barely stands out from the noise in far fewer
        passes. After Zhou, Saad, Tiago and Chelikowsky, "Self-consistent-field calculations using
        Chebyshev-filtered subspace iteration". The basis must be orthonormal."""
        product = np.empty_like(self._basis)
        while True:
            list(self._each(partial(self._multiply, product, 0), self._slabs))
            values, axes = np.linalg.eigh(self._inner(self._basis, product))
            for block in (self._basis, product):
                self._rotate(block, axes[:, ::-1])
            edge = float(values[0])  # all below the weakest direction is damped
            if passes <= 0 or edge * MOST_GAIN <= 4 * values[-1]:
                return
            growth = math.acosh(max(2 * values[-1] / edge - 1, 1.01))
            degree = max(min(DEGREE, passes, int(math.acosh(MOST_GAIN) / growth)), 1)
            list(self._each(partial(self._filter, product, edge, degree), self._slabs))
            self._orthonormalize(1e-12, evenly=True)
            passes -= degree

    def curve(self, held_out: Weighted) -> Curve:
        def score(slab: slice) -> Floats:
            return _score(self._matrix, held_out, _aligned(self._basis[:, slab]))

        sums = np.concatenate(list(self._each(score, self._slabs)), axis=1)
        squares, products, spread = sums[:, : self._basis.shape[1]]
        lengths = np.sqrt(squares)
        is_found = lengths > 1e-3 * lengths[0]
        scale = np.divide(FOLDS - 1, lengths, np.zeros(len(lengths)), where=is_found)
        order = np.argsort(-lengths, kind="stable")
        return Curve(lengths[order], (products * scale)[order], (spread * scale**2)[order])

    def _multiply(self, out: Dense, shift: float, slab: slice) -> None:
        block = _aligned(self._basis[:, slab])
        _add_gram_product(self._matrix, block, product := _aligned(block, -shift))
        out[:, slab] = product[:, : out[:, slab].shape[1]]

    def _filter(self, product: Dense, edge: float, degree: int, slab: slice) -> None:
        """By the polynomial that stays within ±1 from 0 to the edge, and rises fastest past it."""
        before, now = _aligned(self._basis[:, slab]), _aligned(product[:, slab], 2 / edge)
        now -= before
        for _ in range(degree - 1):
            before *= 0.5
            before += now
            before *= -edge / 2
            _add_gram_product(self._matrix, now, before)
            before *= 4 / edge
            before, now = now, before
        self._basis[:, slab] = now[:, : product[:, slab].shape[1]]

    def _orthonormalize(self, rounding: float, evenly: bool = False) -> float:
        """Returns the length that the shortest axis had, or 0 if that is lost in rounding."""
        gram = self._inner(self._basis, self._basis)
        scales = np.diag(gram).clip(min=1e-30) ** -0.5 if evenly else np.ones(len(gram))
        squares, axes = np.linalg.eigh(gram * np.outer(scales, scales))
        floor = max(squares[-1] * rounding, 1e-30)
        lengths = np.sqrt(squares.clip(min=floor))
        self._rotate(self._basis, (scales[:, None] * axes / lengths)[:, ::-1])
        return float(lengths[0]) if squares[0] > floor else 0.0

    def _inner(self, left: Dense, right: Dense) -> Floats:
        parts = self._each(lambda chunk: left[chunk].T @ right[chunk], self._chunks)
        return np.asarray(sum(parts, np.float64(0)), np.float64)

    def _rotate(self, block: Dense, rotation: Floats) -> None:
        single = rotation.astype(np.float32, "C")

        def rotate(chunk: slice) -> None:
            block[chunk] = block[chunk] @ single

        list(self._each(rotate, self._chunks))


def _aligned(block: Dense, scale: float = 1) -> Dense:
    """A scaled copy in which each row is a whole cache line."""
    memory = aligned_zeros(len(block) * SLAB, np.float32).reshape(-1, SLAB)
    np.multiply(block, np.float32(scale), memory[:, : block.shape[1]])
    return memory


@inline
def _line(column: Any) -> Any:
    return u64(column) * u64(SLAB)


@inline
def _project(columns: Indices, entries: Singles, cell: Any, stop: Any, block: Dense) -> Any:
    """Some cells times the block. Two sums, so that an addition need not wait for the last."""
    even = odd = zero_vector()
    last = u64(len(columns) - 1)
    while cell < stop:
        prefetch(block, _line(columns[min(cell + u64(LOOKAHEAD), last)]))
        even, odd = odd, plus_scaled(even, entries[cell], load_vector(block, _line(columns[cell])))
        cell += u64(1)
    return plus_scaled(even, np.float32(1), odd)


@kernel
def _add_gram_product(matrix: Weighted, block: Dense, product: Dense) -> None:
    """MᵀM times the block, a row of M at a time, so that the longer side is never held."""
    (starts, columns, entries), last = matrix, u64(len(matrix.columns) - 1)
    for row in range(len(starts) - 1):
        start, stop = u64(starts[row]), u64(starts[row + 1])
        projection = _project(columns, entries, start, stop, block)
        for cell in range(start, stop):
            prefetch(product, _line(columns[min(cell + u64(LOOKAHEAD), last)]))
            at = _line(columns[cell])
            store_vector(
                product, at, plus_scaled(load_vector(product, at), entries[cell], projection)
            )


@partial(kernel, fastmath=True)
def _score(training: Weighted, held_out: Weighted, block: Dense) -> Floats:
    """For each column b of the block: |M b|², and the sums of t and t², with t = x (M b)ᵤ bᵢ."""
    (our_starts, ours, our_entries), (starts, columns, entries) = training, held_out
    sums, projection = np.zeros((3, SLAB)), np.empty(SLAB, np.float32)
    for row in range(len(starts) - 1):
        start, stop = u64(our_starts[row]), u64(our_starts[row + 1])
        store_vector(projection, 0, _project(ours, our_entries, start, stop, block))
        for k in range(SLAB):
            sums[0, k] += projection[k] ** 2
        for cell in range(u64(starts[row]), u64(starts[row + 1])):
            column, entry = columns[cell], entries[cell]
            for k in range(SLAB):
                term = entry * projection[k] * block[column, k]
                sums[1, k] += term
                sums[2, k] += term * term
    return sums
