"""The hot loop of weighted ALS: a few conjugate-gradient steps for each row, in float32.

After Takács, Pilászy and Tikk, "Applications of the Conjugate Gradient Method for Implicit
Feedback Collaborative Filtering".
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm.training.matrix import Positions
from streamppm_native.arrays import Ints
from streamppm_native.kernels import inline, kernel, u64

Singles = NDArray[np.float32]
_ZERO, _ONE = np.float32(0), np.float32(1)
_SOLVED = np.float32(1e-20)
_kernel = partial(kernel, fastmath={"reassoc", "contract", "nsz"})


@inline
def _coefficient(weight: Any, score: Any, target: Any) -> Any:
    """A click's term of the gradient, less what it adds to the Gram matrix as an absent cell."""
    return weight * (target - score) + score if weight > _ZERO else _ZERO


@inline
def _descent(
    columns: Positions,
    weights: Singles,
    cell: Any,
    stop: Any,
    other: Singles,
    diagonal: Singles,
    x: Singles,
    target: Any,
    out: Singles,
) -> None:
    """target·b − A x, for the row's system A x = b. Four cells a step keep the adders busy."""
    size = u64(len(x))
    for k in range(size):
        out[k] = -diagonal[k] * x[k]
    while cell + u64(4) <= stop:
        b, c, d = cell + u64(1), cell + u64(2), cell + u64(3)
        i, j, m, n = u64(columns[cell]), u64(columns[b]), u64(columns[c]), u64(columns[d])
        p = q = r = s = _ZERO
        for k in range(size):
            p += other[i, k] * x[k]
            q += other[j, k] * x[k]
            r += other[m, k] * x[k]
            s += other[n, k] * x[k]
        p, q = _coefficient(weights[cell], p, target), _coefficient(weights[b], q, target)
        r, s = _coefficient(weights[c], r, target), _coefficient(weights[d], s, target)
        for k in range(size):
            out[k] += p * other[i, k] + q * other[j, k] + r * other[m, k] + s * other[n, k]
        cell += u64(4)
    while cell < stop:
        i, p = u64(columns[cell]), _ZERO
        for k in range(size):
            p += other[i, k] * x[k]
        p = _coefficient(weights[cell], p, target)
        for k in range(size):
            out[k] += p * other[i, k]
        cell += u64(1)


@_kernel
def improve_rows(
    starts: Ints,
    columns: Positions,
    weights: Singles,
    other: Singles,
    diagonal: Singles,
    steps: int,
    vectors: Singles,
) -> None:
    """Move each row's vector toward its weighted least-squares fit. A weight of 0 is no click.

    `other` is turned so that its Gram matrix plus λ is `diagonal`. A step then costs K for the
    absent cells, not K², and dividing by the diagonal is a good preconditioner.
    """
    size = u64(len(diagonal))
    residual, direction = np.empty(size, np.float32), np.empty(size, np.float32)
    change, inverse = np.empty(size, np.float32), np.empty(size, np.float32)
    for k in range(size):
        inverse[k] = _ONE / diagonal[k]
    for row in range(len(starts) - 1):
        x, first, stop = vectors[row], u64(starts[row]), u64(starts[row + 1])
        _descent(columns, weights, first, stop, other, diagonal, x, _ONE, residual)
        direction[:] = 0
        previous = _ONE
        for _ in range(steps):
            norm = curvature = _ZERO
            for k in range(size):
                norm += residual[k] * residual[k] * inverse[k]
            if norm < _SOLVED:
                break
            kept, previous = norm / previous, norm
            for k in range(size):
                direction[k] = residual[k] * inverse[k] + kept * direction[k]
            _descent(columns, weights, first, stop, other, diagonal, direction, _ZERO, change)
            for k in range(size):
                curvature -= direction[k] * change[k]
            length = norm / curvature
            for k in range(size):
                x[k] += length * direction[k]
                residual[k] += length * change[k]
