"""A sparse matrix's leading directions, and their value on held-out cells."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.id_table import aligned_zeros
from streamppm.estimators.spectrum.matrix import FOLDS, Weighted
from streamppm_native.arrays import Floats
from streamppm_native.kernels import LOOKAHEAD, inline, kernel, prefetch, u64

SLAB, CHUNK = 32, 2048  # directions and ids a task: fixed, so that threads change no digit
Dense = NDArray[np.float32]
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # `map`, or a pool's


class Curve(NamedTuple):
    """For each direction, strongest first."""

    singular_values: Floats
    held_out: Floats  # on the same scale
    variance: Floats  # of `held_out`, from the choice of cells


def cross_validate(
    training: Weighted, held_out: Weighted, basis: Dense, iterations: int, each: Mapper
) -> Curve:
    """Subspace iteration on MᵀM from a random `basis`, which it overwrites.

    The shifts are those of Feng, Yu, Xie and Tang, "Algorithm 1043: Faster Randomized SVD with
    Dynamic Shifts".
    """
    slabs = [slice(start, start + SLAB) for start in range(0, basis.shape[1], SLAB)]
    chunks = [slice(start, start + CHUNK) for start in range(0, len(basis), CHUNK)]

    def multiply(shift: float, slab: slice) -> None:
        block = _aligned(basis[:, slab])
        _add_gram_product(training, block, product := _aligned(block, -shift))
        basis[:, slab] = product

    def rotate(rotation: Dense, chunk: slice) -> None:
        basis[chunk] = basis[chunk] @ rotation

    shift = 0.0
    for iteration in range(iterations):
        list(each(partial(multiply, shift), slabs))
        gram = sum(each(lambda chunk: basis[chunk].T @ basis[chunk], chunks), np.float64(0))
        squares, axes = np.linalg.eigh(np.asarray(gram, np.float64))
        # Below the floor lies rounding. It is higher at first, while every column holds every axis.
        floor = max(squares[-1] * (1e-12 if iteration else 1e-6), 1e-30)
        lengths = np.sqrt(squares.clip(min=floor))
        list(each(partial(rotate, (axes / lengths)[:, ::-1].astype(np.float32, "C")), chunks))
        if iteration and squares[0] > floor:
            shift = max(shift, (shift + float(lengths[0])) / 2)

    def score(slab: slice) -> Floats:
        return _score(training, held_out, _aligned(basis[:, slab]))

    squares, products, spread = np.concatenate(list(each(score, slabs)), axis=1)
    lengths = np.sqrt(squares)
    scale = np.divide(FOLDS - 1, lengths, np.zeros(len(lengths)), where=lengths > 1e-3 * lengths[0])
    order = np.argsort(-lengths, kind="stable")
    return Curve(lengths[order], (products * scale)[order], (spread * scale**2)[order])


def _aligned(block: Dense, scale: float = 1) -> Dense:
    """A scaled copy in which a full slab's row is two cache lines, and not three."""
    memory = aligned_zeros(block.size, np.float32)
    scaled: Dense = np.multiply(block, np.float32(scale), memory.reshape(block.shape))
    return scaled


@inline
def _project(matrix: Weighted, row: int, block: Dense, out: Dense) -> None:
    """Four cells a step, which spares three of four trips to `out`."""
    starts, columns, entries = matrix
    cell, stop = u64(starts[row]), u64(starts[row + 1])
    out[:] = 0
    while cell + u64(4) <= stop:
        b, c, d = cell + u64(1), cell + u64(2), cell + u64(3)
        i, j, m, n = columns[cell], columns[b], columns[c], columns[d]
        w, x, y, z = entries[cell], entries[b], entries[c], entries[d]
        for k in range(len(out)):
            out[k] += w * block[i, k] + x * block[j, k] + y * block[m, k] + z * block[n, k]
        cell += u64(4)
    while cell < stop:
        i, w = columns[cell], entries[cell]
        for k in range(len(out)):
            out[k] += w * block[i, k]
        cell += u64(1)


@partial(kernel, fastmath=True)
def _add_gram_product(matrix: Weighted, block: Dense, product: Dense) -> None:
    """MᵀM times the block, a row of M at a time, so that the longer side is never held."""
    starts, columns, entries = matrix
    projection, last = np.empty(block.shape[1], np.float32), u64(len(columns) - 1)
    for row in range(len(starts) - 1):
        _project(matrix, row, block, projection)
        for cell in range(u64(starts[row]), u64(starts[row + 1])):
            ahead = u64(columns[min(cell + u64(LOOKAHEAD), last)]) * u64(len(projection))
            for start in (ahead, ahead + u64(SLAB // 2)):
                prefetch(block, start)
                prefetch(product, start)
            column, entry = columns[cell], entries[cell]
            for k in range(len(projection)):
                product[column, k] += entry * projection[k]


@partial(kernel, fastmath=True)
def _score(training: Weighted, held_out: Weighted, block: Dense) -> Floats:
    """For each column b of the block: |M b|², and the sums of t and t², with t = x (M b)ᵤ bᵢ."""
    starts, columns, entries = held_out
    sums, projection = np.zeros((3, block.shape[1])), np.empty(block.shape[1], np.float32)
    for row in range(len(starts) - 1):
        _project(training, row, block, projection)
        for k in range(len(projection)):
            sums[0, k] += projection[k] ** 2
        for cell in range(u64(starts[row]), u64(starts[row + 1])):
            column, entry = columns[cell], entries[cell]
            for k in range(len(projection)):
                term = entry * projection[k] * block[column, k]
                sums[1, k] += term
                sums[2, k] += term * term
    return sums
