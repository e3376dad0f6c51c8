"""Sums over users, or over items, which are all that the estimators need of the per-id tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from heapq import nlargest
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from streamppm.accumulators.id_moments import IdMoments
from streamppm.accumulators.moments import Moments
from streamppm.predictive.forward import ratio
from streamppm_native.arrays import Floats

CHUNK = 1 << 14  # ids at a time, so that temporaries stay in cache
HANDFUL = 10


class Deviations(NamedTuple):
    """For each id: its cells, and the sum and the sum of squares of z = y − ȳ over them."""

    n: Floats
    s: Floats
    q: Floats

    @property
    def pair_term(self) -> Floats:
        """The products of z over the id's ordered pairs of cells, divided by n."""
        return (self.s * self.s - self.q) / self.n


def deviations(table: IdMoments, mean: float) -> Iterator[Deviations]:
    for start in range(0, len(table), CHUNK):
        records = table.records[start : start + CHUNK]
        n, gap = records["n"].copy(), records["mean"] - mean
        s = n * gap
        yield Deviations(n, s, records["m2"] + s * gap)


@dataclass(frozen=True)
class SideSums:
    table: IdMoments
    cells: float  # of the ids in the table
    share: float  # of the log's cells: 1, unless the table is a sample
    sum_n2: float
    sum_s: float
    sum_ns: float
    pair_products: float
    covariance: float  # A₀ or B₀
    slopes: tuple[float, float]  # of the regression that corrects a sample
    heaviest: dict[int, float]  # by key, the HANDFUL of largest shares of the squared deviations

    @property
    def pairs(self) -> float:
        """Σ(n − 1), the weight of all the pair terms."""
        return self.cells - len(self.table)

    def fewest_with_half(self) -> tuple[list[int], float]:
        """The keys, and their share. None if it takes more than a handful."""
        for size, share in enumerate(accumulate(self.heaviest.values()), 1):
            if share > 0.5:
                return list(self.heaviest)[:size], share
        return [], 0


def side_of(table: IdMoments, cells: Moments) -> SideSums:
    sums, largest = np.zeros(6), [(0.0, 0)]  # squares, and their id's key
    for chunk, ids in enumerate(deviations(table, cells.mean)):
        n, s, q = ids
        sums += [x.sum() for x in (n, n * n, s, n * s, s * s - q, ids.pair_term)]
        rows = np.flatnonzero(q > largest[-1][0])
        rows = rows[np.argsort(q[rows])[-HANDFUL:]]
        keys = table.records["key"][chunk * CHUNK + rows]
        largest = nlargest(HANDFUL, [*largest, *zip(q[rows].tolist(), keys.tolist(), strict=True)])
    kept, sum_n2, sum_s, sum_ns, pair_products, pair_terms = map(float, sums)
    covariance, slopes = ratio(pair_terms, kept - len(table)), (0.0, 0.0)
    if table.is_sample and kept > len(table):
        covariance, slopes = _corrected(table, cells, covariance)
    return SideSums(
        table,
        kept,
        kept / cells.n,
        sum_n2,
        sum_s,
        sum_ns,
        pair_products,
        covariance,
        slopes,
        {key: ratio(squares, cells.m2) for squares, key in largest if squares},
    )


def _corrected(table: IdMoments, cells: Moments, plain: float) -> tuple[float, tuple[float, float]]:
    """Regresses a sample's pair terms on two sums that are known to be zero over all users."""
    ids = Deviations(*map(np.concatenate, zip(*deviations(table, cells.mean), strict=True)))
    known = np.column_stack([ids.s, ids.q - ids.n * cells.variance])
    scales = np.abs(known).max(axis=0).clip(min=1e-300)
    slopes = np.linalg.lstsq(known / scales, ids.pair_term - (ids.n - 1) * plain)[0] / scales
    covariance = (ids.pair_term - known @ slopes).sum() / (ids.n - 1).sum()
    return float(covariance), (float(slopes[0]), float(slopes[1]))
