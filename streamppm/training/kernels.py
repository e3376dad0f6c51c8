"""The hot loops. Each takes one block of rows and writes only that block's outputs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamppm.training.matrix import Positions
from streamppm_native.arrays import Floats, Ints
from streamppm_native.kernels import Function, kernel

_TILE = 96  # cells gathered at once: at K = 30 a tile stays in the first-level cache


def _kernel(function: Function) -> Function:
    # Reordered sums let loops vectorise; NaN and infinity keep their meaning.
    return kernel(function, fastmath={"reassoc", "contract"})


@_kernel
def scatter_cells(
    rows: Positions,
    columns: Positions,
    values: NDArray[Any],
    first: int,
    stop: int,
    cursors: Ints,
    out_columns: Positions,
    out_values: NDArray[Any],
) -> None:
    """Append the cells of rows `first` to `stop` to their rows, at the slots in `cursors`."""
    mine, count = np.empty(len(rows), np.uint32), 0
    for cell in range(len(rows)):  # without a branch, which would be a coin's toss
        mine[count] = cell
        count += (first <= rows[cell]) & (rows[cell] < stop)
    for cell in mine[:count]:
        slot = cursors[rows[cell]]
        out_columns[slot], out_values[slot] = columns[cell], values[cell]
        cursors[rows[cell]] = slot + 1


@_kernel
def _add_products(tile: Floats, width: int, gram: Floats) -> None:
    """Add tile·tileᵀ to the lower triangle of `gram`, two rows by two, to halve the loads."""
    for a in range(0, len(tile), 2):
        for b in range(0, a + 1, 2):
            s00 = s01 = s10 = s11 = 0.0
            for t in range(width):
                s00 += tile[a, t] * tile[b, t]
                s01 += tile[a, t] * tile[b + 1, t]
                s10 += tile[a + 1, t] * tile[b, t]
                s11 += tile[a + 1, t] * tile[b + 1, t]
            gram[a, b] += s00
            gram[a, b + 1] += s01
            gram[a + 1, b] += s10
            gram[a + 1, b + 1] += s11


@_kernel
def _solve(system: Floats, x: Floats, jitter: Floats) -> None:
    """With system = L·Lᵀ, replace x by L⁻ᵀ(L⁻¹x + jitter). Overwrites the lower triangle."""
    k = len(x)
    for a in range(k):
        for b in range(a + 1):
            rest = system[a, b]
            for c in range(b):
                rest -= system[a, c] * system[b, c]
            system[a, b] = rest * system[b, b] if b < a else 1.0 / math.sqrt(rest)
        rest = x[a]
        for c in range(a):
            rest -= system[a, c] * x[c]
        x[a] = rest * system[a, a]
    for a in range(k):
        x[a] += jitter[a]
    for a in range(k - 1, -1, -1):
        x[a] *= system[a, a]
        for c in range(a):
            x[c] -= system[a, c] * x[a]


@_kernel
def ridge_rows(
    starts: Ints,
    columns: Positions,
    values: Floats,
    offset: float,
    other: Floats,
    penalty: Floats,
    extra_diagonal: Floats,
    jitter: Floats,
    solution: Floats,
    gram_diagonal: Floats,
    squared_error: Floats,
) -> None:
    """Regress each row's values + offset on the other side's factors V.

    Solves (VᵀV + penalty + diag(extra_diagonal)) x = Vᵀy + pull, where `solution` holds the pull
    on entry. A `jitter` of N(0, σ²) draws turns the solution into a draw from the posterior.
    """
    k = other.shape[1]
    padded = (k + 2) // 2 * 2  # the values ride along as row k, which gives Vᵀy and yᵀy
    tile = np.zeros((padded, _TILE))
    gram = np.zeros((padded, padded))
    system = np.zeros((k, k))
    for row in range(len(starts) - 1):
        gram.fill(0.0)
        for first in range(starts[row], starts[row + 1], _TILE):
            width = min(_TILE, starts[row + 1] - first)
            for t in range(width):
                column = columns[first + t]
                for a in range(k):
                    tile[a, t] = other[column, a]
                tile[k, t] = values[first + t] + offset
            _add_products(tile, width, gram)
        x = solution[row]
        for a in range(k):
            for b in range(a + 1):
                system[a, b] = gram[a, b] + penalty[a, b]
            system[a, a] += extra_diagonal[row, a]
            gram_diagonal[row, a] = gram[a, a]
            x[a] += gram[k, a]
        _solve(system, x, jitter[row])
        error = gram[k, k]
        for a in range(k):
            cross = -gram[k, a]
            for b in range(a):
                cross += gram[a, b] * x[b]
            error += x[a] * (2.0 * cross + gram[a, a] * x[a])
        squared_error[row] = error if error > 0 else 0.0


@_kernel
def exposure_rows(
    starts: Ints,
    columns: Positions,
    values: Floats,
    other_transposed: Floats,
    row_odds: Floats,
    column_odds: Floats,
    noise_variance: float,
    penalty: float,
    factors: Floats,
    exposed: Floats,
    evidence: Floats,
) -> None:
    """One EM step of exposure MF for each row, over all columns, a tile at a time.

    A cell's prior odds of exposure are row_odds·column_odds. Writes the new `factors`, the expected
    number of `exposed` cells, and the old factors' log-likelihood less Σ log(1 − exposure).
    """
    k, total = other_transposed.shape
    padded = (k + 1) // 2 * 2
    tile = np.zeros((padded, _TILE))
    gram = np.zeros((padded, padded))
    scores, roots = np.zeros(_TILE), np.zeros(_TILE)
    pull, no_jitter = np.zeros(k), np.zeros(k)
    peak = 1.0 / math.sqrt(2.0 * math.pi * noise_variance)
    for row in range(len(starts) - 1):
        gram.fill(0.0)
        pull.fill(0.0)
        cell, weight_sum, log_sum, product = starts[row], 0.0, 0.0, 1.0
        for first in range(0, total, _TILE):
            width = min(_TILE, total - first)
            scores.fill(0.0)
            for a in range(k):
                loadings, factor = other_transposed[a, first:], factors[row, a]
                for t in range(width):
                    scores[t] += factor * loadings[t]
            for t in range(width):
                column = first + t
                logged, click = False, 0.0
                while cell < starts[row + 1] and columns[cell] == column:
                    logged, click = True, max(click, 1.0 if values[cell] > 0 else 0.0)
                    cell += 1
                exponent = -0.5 * (click - scores[t]) ** 2 / noise_variance
                scale = row_odds[row] * column_odds[column] * peak
                if logged:
                    weight = 1.0
                    log_sum += math.log(scale) + exponent
                    for a in range(k):
                        pull[a] += click * other_transposed[a, column]
                else:
                    odds = scale * math.exp(exponent)
                    weight = odds / (1.0 + odds)
                    product *= 1.0 + odds  # one logarithm serves many cells
                    if product > 1e100:
                        log_sum, product = log_sum + math.log(product), 1.0
                weight_sum += weight
                roots[t] = math.sqrt(weight)
            for a in range(k):
                loadings = other_transposed[a, first:]
                for t in range(width):
                    tile[a, t] = roots[t] * loadings[t]
            _add_products(tile, width, gram)
        for a in range(k):
            gram[a, a] += penalty
            factors[row, a] = pull[a]
        _solve(gram, factors[row], no_jitter)
        exposed[row], evidence[row] = weight_sum, log_sum + math.log(product)


@_kernel
def allocate_counts(
    starts: Ints,
    columns: Positions,
    values: Floats,
    own: Floats,
    other: Floats,
    shares: Floats,
    log_rates: Floats,
) -> None:
    """Split each count among the factors in proportion to own·other, and sum by row.

    Also sums count·log(own·other) into `log_rates`, unless that is empty.
    """
    k = own.shape[1]
    for row in range(len(starts) - 1):
        mine, share = own[row], shares[row]
        share.fill(0.0)
        log_sum = 0.0
        for cell in range(starts[row], starts[row + 1]):
            theirs = other[columns[cell]]
            rate = 0.0
            for a in range(k):
                rate += mine[a] * theirs[a]
            ratio = values[cell] / rate
            for a in range(k):
                share[a] += ratio * theirs[a]
            if len(log_rates):
                log_sum += values[cell] * math.log(rate)
        for a in range(k):
            share[a] *= mine[a]
        if len(log_rates):
            log_rates[row] = log_sum


@_kernel
def geometric_means(shapes: Floats, means: Floats, out: Floats) -> None:
    """exp E[log x] of Gamma variables: mean·exp(ψ(shape))/shape.

    ψ comes from six steps of its recurrence and its asymptotic series, good to 1e-9. The exponent
    is floored so that a product of two results cannot underflow to zero.
    """
    for row in range(len(shapes)):
        for a in range(shapes.shape[1]):
            x = shapes[row, a]
            pair = x * (x + 5.0)  # 1/x + … + 1/(x+5), summed in pairs from both ends
            steps = (2.0 * x + 5.0) * (1.0 / pair + 1.0 / (pair + 4.0) + 1.0 / (pair + 6.0))
            r = 1.0 / (x + 6.0)
            s = r * r
            series = r / 2 + s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240))))
            out[row, a] = max(-steps - series, -250.0)
        for a in range(shapes.shape[1]):
            out[row, a] = math.exp(out[row, a])
        for a in range(shapes.shape[1]):
            out[row, a] *= means[row, a] * (1.0 + 6.0 / shapes[row, a])
