"""Sums over users, or over items, which are all that the estimators need of the per-id tables."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from heapq import nlargest
from itertools import accumulate

import numpy as np

from streamppm.accumulators.id_moments import IdMoments
from streamppm.accumulators.id_table import COUNT, M2, MEAN, WORDS, Records
from streamppm.accumulators.moments import Moments
from streamppm.predictive.forward import ratio
from streamppm.predictive.popularity import Tally
from streamppm_native.arrays import Floats, Ints, frozen
from streamppm_native.kernels import kernel, u64

CHUNK = 1 << 12  # ids at a time, so that their terms stay in cache
HANDFUL = 10
SMALL_COUNTS = 1 << 16  # of an id's cells: these are tallied in place
# Each id has five terms, over its n cells and their deviations z in standard deviations: 1, n − 1,
# Σz, Σz² less what n cells should have, and the products of z over its ordered pairs, divided by n.
ONE, OTHERS, SUM, EXCESS, PAIR_TERM = TERMS = np.eye(5)
CELLS = ONE + OTHERS


@dataclass(frozen=True)
class SideSums:
    table: IdMoments
    log: Moments
    products: Floats  # of every two terms, summed over the ids
    sizes: Tally
    heaviest: dict[int, float]  # by key, the HANDFUL of largest shares of the squared deviations

    def total(self, left: Floats, right: Floats = ONE) -> float:
        """Over the ids, of the product of two combinations of their terms."""
        return float(left @ self.products @ right)

    def squares(self, terms: Floats) -> float:
        return max(self.total(terms, terms), 0)

    @property
    def unit(self) -> float:
        return _unit(self.log)

    @property
    def cells(self) -> float:
        """Of the ids in the table."""
        return self.total(CELLS)

    @property
    def share(self) -> float:
        """Of the log's cells: 1, unless the table is a sample."""
        return self.cells / self.log.n

    @property
    def pairs(self) -> float:
        """Σ(n − 1), the weight of all the pair terms."""
        return self.total(OTHERS)

    @property
    def covariance(self) -> float:
        """A₀ or B₀."""
        return ratio(self.total(self.corrected_pair_term), self.pairs) * self.unit**2

    @cached_property
    def corrected_pair_term(self) -> Floats:
        """A sample's is regressed on the two terms whose sums over all users are zero."""
        if not (self.table.is_sample and self.pairs):
            return np.asarray(PAIR_TERM)
        known = np.array([SUM, EXCESS])
        known /= np.sqrt([[self.squares(term) or 1] for term in known])
        surprise = PAIR_TERM - OTHERS * self.total(PAIR_TERM) / self.pairs
        normal = known @ self.products
        slopes = np.linalg.lstsq(normal @ known.T, normal @ surprise, rcond=1e-12)[0]
        return np.asarray(PAIR_TERM - slopes @ known)

    @cached_property
    def spread_of_totals(self) -> float:
        """The standard deviation of the logarithms of the ids' totals, where those are above 0."""
        found = Moments()
        for ids in self.table.pieces():
            totals = ids["n"] * ids["mean"]
            if len(logs := np.log(totals[totals > 0])):
                found += Moments(len(logs), float(logs.mean()), float(logs.var()) * len(logs))
        return math.sqrt(found.variance) if found.n else 0.0

    def fewest_with_half(self) -> tuple[list[int], float]:
        """The keys, and their share. None if it takes more than a handful."""
        for size, share in enumerate(accumulate(self.heaviest.values()), 1):
            if share > 0.5:
                return list(self.heaviest)[:size], share
        return [], 0


def _unit(cells: Moments) -> float:
    return math.sqrt(cells.variance) or 1


def side_of(table: IdMoments, cells: Moments) -> SideSums:
    """In one pass, since the table may lie on disk."""
    products, terms = np.zeros((len(TERMS), len(TERMS))), np.empty((len(TERMS), CHUNK))
    small, large = np.zeros(SMALL_COUNTS + 1, np.int64), [np.empty(0)]
    largest, unit = [(0.0, 0)], _unit(cells)  # squares, and their id's key
    for piece in table.pieces():
        for start in range(0, len(piece), CHUNK):
            ids, before = piece[start : start + CHUNK], small[-1]
            words, scale = frozen(ids.view(np.float64)), (cells.mean, unit, cells.variance)
            if _add_products(words, *scale, terms, products, small) > largest[-1][0]:
                largest = nlargest(HANDFUL, [*largest, *_heaviest(ids, cells.mean)])
            if small[-1] > before:
                large.append(ids["n"][ids["n"] >= SMALL_COUNTS])
    counts, rare = np.flatnonzero(small[:-1]), Tally.of(np.concatenate(large))
    sizes = Tally(np.append(counts, rare.cells), np.append(small[counts], rare.ids))
    heaviest = {key: ratio(squares, cells.m2) for squares, key in largest if squares}
    return SideSums(table, cells, products + np.triu(products, 1).T, sizes, heaviest)


def _heaviest(ids: Records, mean: float) -> list[tuple[float, int]]:
    squares = ids["m2"] + ids["n"] * (ids["mean"] - mean) ** 2
    rows = np.argsort(squares)[-HANDFUL:]
    return list(zip(squares[rows].tolist(), ids["key"][rows].tolist(), strict=True))


@partial(kernel, fastmath={"reassoc", "nnan", "nsz"})  # so that the sums use vector registers
def _add_products(
    words: Floats,
    mean: float,
    unit: float,
    variance: float,
    terms: Floats,
    products: Floats,
    sizes: Ints,
) -> float:
    """To the upper triangle. Returns the largest sum of squared deviations of any id."""
    ids, largest, scale = len(words) // 4, 0.0, 1 / unit
    for each in range(ids):
        at = u64(each) * WORDS
        n, gap, m2 = words[at + COUNT], words[at + MEAN] - mean, words[at + M2]
        squares, z = m2 + n * gap * gap, gap * scale
        terms[0, each], terms[1, each], terms[2, each] = 1, n - 1, n * z
        terms[3, each] = (squares - n * variance) * scale * scale
        terms[4, each] = (n - 1) * z * z - m2 * scale * scale / n
        largest = max(largest, squares)
        sizes[u64(min(n, len(sizes) - 1))] += 1
    for first in range(len(terms)):
        for second in range(first, len(terms)):
            left, right, total = terms[first], terms[second], 0.0
            for each in range(ids):
                total += left[each] * right[each]
            products[first, second] += total
    return largest
