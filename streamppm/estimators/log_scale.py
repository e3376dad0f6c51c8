"""Splits the variance of the panel's logarithms, as they were before a log rounded them."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamppm.accumulators.statistics import Statistics
from streamppm.estimators.rectangles import Rectangles
from streamppm.estimators.spectrum.subspace import Mapper
from streamppm.predictive.forward import Components
from streamppm.predictive.rounding import Band, Rounding, special
from streamppm_native.arrays import Floats, Ints

LEVELS = (0.5, 0.9, 0.99)
LEAST_EFFECT, LEAST_RESIDUAL = 0.001, 0.05  # shares of the variance
EFFECT_ROUNDS, CHUNK = 5, 1 << 15
MOST_SHIFT = 1.25  # of the effects' variances, to make room for the fitted residual
_TERMS = 40  # of Mehler's series


@dataclass(frozen=True)
class LogScale:
    """Ids count from 0, and the arrays lie as the panel's do."""

    rounding: Rounding
    first_split: Components  # by the correlations of cells that share an id
    users: Ints
    items: Ints
    edges: tuple[Floats, Floats]

    @classmethod
    def of(cls, statistics: Statistics) -> Self | None:
        """None if the panel has no two values, or any below 0."""
        values, cells = statistics.panel.value, statistics.moments
        if cells.minimum < 0 or not len(values) or values.min() == values.max():
            return None
        least = float(values[values > 0].min()) if cells.fractional else 1.0
        rounding = Rounding(not cells.fractional, least if cells.zeros else 0.0)
        mean, sd = _marginal(rounding, values)
        sides = (statistics.panel.user, statistics.panel.item)
        users, items = (np.unique(keys, return_inverse=True)[1] for keys in sides)
        scores = Band.of(edges := rounding.edges(values), mean, sd).mean_and_information()[0]
        shares = _before_rounding(rounding, mean, sd, [_share(scores, s) for s in (users, items)])
        shares *= min((1 - LEAST_RESIDUAL) / shares.sum(), 1)
        user, item = map(float, shares * sd * sd)
        return cls(
            rounding, Components(mean, user, item, sd * sd - user - item), users, items, edges
        )

    @property
    def residuals(self) -> Floats:
        """What each logarithm is expected to be, beyond the mean and its two effects."""
        return self._fitted[0]

    @cached_property
    def components(self) -> Components:
        """The residual variance is the fitted one, since a difference would take every error."""
        (residuals, information, leverages), first = self._fitted, self.first_split
        expected = float(information @ (1 - information * sum(leverages)).clip(min=0))
        fitted = first.residual_variance * float(residuals @ residuals) / (expected or 1)
        effects = first.user_variance + first.item_variance
        scale = min(max((first.variance - fitted) / effects, 1 / MOST_SHIFT), MOST_SHIFT)
        scale = min(scale, (1 - LEAST_RESIDUAL) * first.variance / effects)
        user, item = scale * first.user_variance, scale * first.item_variance
        return Components(first.mean, user, item, first.variance - user - item)

    @cached_property
    def factor_moment(self) -> float:
        """V²/K, if K factors carry a share V of the residual variance."""
        residuals, information, leverages = self._fitted
        rectangles = Rectangles(self.users, self.items)
        # Fitting an id's effect makes any two of its residuals oppose each other.
        fitting = sum(rectangles.total(information * np.sqrt(each)) for each in leverages)
        weight = rectangles.total(information)
        unit = self.first_split.residual_variance / self.components.residual_variance
        return (rectangles.total(residuals) - fitting) / weight * unit**2 if weight else 0.0

    def residuals_of(
        self, starts: NDArray[Any], items: NDArray[Any], values: NDArray[Any], threads: int
    ) -> NDArray[Any]:
        """Of another sample's cells, which lie user by user. They overwrite its values."""
        users = np.repeat(np.arange(len(starts) - 1, dtype=np.uint32), np.diff(starts))

        def edges(rows: slice) -> tuple[Floats, Floats]:
            return self.rounding.edges(values[rows].astype(np.float64))

        effects = _Effects(self, (users, items), edges)
        with ThreadPoolExecutor(threads) as pool:
            effects.fit(pool.map)
            for rows, (residuals, _) in effects.misfits(pool.map):
                values[rows] = residuals
        return values

    @cached_property
    def _fitted(self) -> tuple[Floats, Floats, list[Floats]]:
        """The residuals, their information, and each side's leverages."""
        (low, high), sides = self.edges, (self.users, self.items)
        effects = _Effects(self, sides, lambda rows: (low[rows], high[rows]))
        precisions = effects.fit(map)
        both = np.concatenate([misfit for _, misfit in effects.misfits(map)], axis=1)
        return both[0], both[1], [1 / own[ids] for own, ids in zip(precisions, sides, strict=True)]


class _Effects:
    """Of users and items, in residual standard deviations. The cells may be many millions."""

    def __init__(
        self,
        scale: LogScale,
        sides: tuple[NDArray[Any], NDArray[Any]],
        edges: Callable[[slice], tuple[Floats, Floats]],
    ) -> None:
        self._parts, self._sides, self._edges = scale.first_split, sides, edges
        self._effects = [np.zeros(int(ids.max()) + 1) for ids in sides]

    def fit(self, each: Mapper) -> list[Floats]:
        """By Newton's steps toward the likeliest. Returns each side's precisions."""
        parts, precisions = self._parts, list[Floats]()
        variances = parts.user_variance, parts.item_variance
        for _ in range(EFFECT_ROUNDS):
            for ids, own, variance in zip(self._sides, self._effects, variances, strict=True):
                shrinkage = parts.residual_variance / variance
                slope, precision = -shrinkage * own, np.full(len(own), shrinkage)
                for rows, (residuals, information) in self.misfits(each):
                    np.add.at(slope, ids[rows], residuals)
                    np.add.at(precision, ids[rows], information)
                own += slope / precision
                precisions.append(precision)
        return precisions[-2:]

    def misfits(self, each: Mapper) -> Iterator[tuple[slice, tuple[Floats, Floats]]]:
        """The residuals and their information, for some cells at a time."""
        sd, (users, items) = math.sqrt(self._parts.residual_variance), self._sides

        def misfit(rows: slice) -> tuple[Floats, Floats]:
            effects = self._effects[0].take(users[rows]) + self._effects[1].take(items[rows])
            means = self._parts.mean + sd * effects
            return Band.of(self._edges(rows), means, sd).mean_and_information()

        chunks = [slice(start, start + CHUNK) for start in range(0, len(users), CHUNK)]
        return zip(chunks, each(misfit, chunks), strict=True)


def _marginal(rounding: Rounding, values: Floats) -> tuple[float, float]:
    """The normal that comes closest to the median and the tail. A real tail is not quite
    lognormal, and matching the logarithms' own mean and variance can miss it by a third."""
    ordered, levels = np.sort(values), np.array(LEVELS)
    if np.ptp(np.quantile(ordered, levels, method="inverted_cdf")) == 0:
        levels = np.array([0.5 / len(values), 0.5, 1 - 0.5 / len(values)])
    low, high = rounding.edges(points := np.quantile(ordered, levels, method="inverted_cdf"))
    through = np.searchsorted(ordered, points, "right").clip(max=len(values) - 0.5) / len(values)
    nominal, exact = (special().ndtri(shares) for shares in (levels, through))
    # The closest line misses by turns above and below. A small count can spare a larger share.
    misses = np.array([1, -1, 1]) * (1 + rounding.whole * np.exp(-high.clip(min=0)))
    scores = exact
    for _ in range(3):
        mean, sd, _ = np.linalg.lstsq(np.column_stack([np.ones(3), scores, misses]), high)[0]
        sd = max(sd, 1e-9)
        # A heap at a round number, such as a dozen, holds more than the rounding would put there.
        scores = np.minimum(exact, nominal + (high - low) / sd)
    return float(mean), float(sd)


def _share(scores: Floats, ids: Ints) -> float:
    """The correlation of two cells of one id, weighted as under `observed`."""
    scores = (scores - scores.mean()) / (scores.std() or 1)
    cells, sums, squares = np.bincount(ids), np.bincount(ids, scores), np.bincount(ids, scores**2)
    return float(((sums * sums - squares) / cells).sum()) / max(len(ids) - len(cells), 1)


def _before_rounding(rounding: Rounding, mean: float, sd: float, shares: list[float]) -> Floats:
    """Rounding weakens a correlation ρ to Σ cⱼ² ρʲ, where cⱼ are the Hermite coefficients of the
    rounded score (Mehler's formula)."""
    normal = np.linspace(-8, 8, 8001)
    weights = np.exp(-(normal**2) / 2)
    weights /= weights.sum()
    edges = rounding.edges(rounding.values(mean + sd * normal))
    scores = Band.of(edges, mean, sd).mean_and_information()[0]
    scores -= weights @ scores
    polynomials = [np.ones(len(normal)), normal]
    for degree in range(1, _TERMS):
        raised = normal * polynomials[-1] - math.sqrt(degree) * polynomials[-2]
        polynomials.append(raised / math.sqrt(degree + 1))
    squares = (np.array(polynomials) @ (weights * scores)) ** 2 / (weights @ scores**2 or 1)
    before = np.linspace(LEAST_EFFECT, 1, 1000)
    return np.asarray(np.interp(shares, np.polyval(squares[::-1], before), before))
