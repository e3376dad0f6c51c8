"""Model 2 for a log without its zero counts: θ is solved for, from the number of cells."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from streamppm.estimators.evidence import LogFacts, ModelEstimate
from streamppm.estimators.exposure import independent
from streamppm.estimators.matching import fault_of, raw_k
from streamppm.estimators.sides import CELLS, OTHERS, SideSums
from streamppm.predictive.forward import Components, ratio

END_TOLERANCE = 0.02  # an end of θ's range will do if the equation holds there within this share
# As K̂ falls to zero, P₀ rises to 1, so the equation has a root there that says nothing of the log.
SMALLEST_K = 0.1
# Under even exposure, simulated logs have at most about 2% more pairs of cells than predicted.
MOST_EXTRA_PAIRS = 0.04


def solve_theta(logged: Components, density: float) -> float | None:
    """The θ in [density, 1] at which θ (1 − P₀) is the density, if there is one."""

    def is_valid(theta: float) -> bool:
        relevance = independent(logged, theta)
        return fault_of(relevance, None) is None and raw_k(relevance, None) >= SMALLEST_K

    def excess(theta: float) -> float:
        return theta * chance_of_nonzero(independent(logged, theta)) / density - 1

    grid = [float(theta) for theta in np.geomspace(density, 1, 65)]
    valid = [theta for theta in grid if is_valid(theta)]
    # The root often lies just inside the edge of the valid stretch.
    for low, high in pairwise(grid):
        if is_valid(low) != is_valid(high):
            valid.append(_bisect(is_valid, *((low, high) if is_valid(low) else (high, low))))
    excesses = {theta: excess(theta) for theta in sorted(valid)}
    for low, high in pairwise(excesses):
        if (excesses[low] > 0) != (excesses[high] > 0) and is_valid((low + high) / 2):
            ends = (low, high) if excesses[low] > 0 else (high, low)
            return _bisect(lambda theta: excess(theta) > 0, *ends)
    near = [end for end in (grid[0], grid[-1]) if abs(excesses.get(end, 1)) <= END_TOLERANCE]
    return min(near, key=lambda end: abs(excesses[end]), default=None)


def _bisect(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    for _ in range(40):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return inside


def exposure_is_uneven(
    model: ModelEstimate, log: LogFacts, users: SideSums, items: SideSums
) -> bool:
    """Whether cells crowd onto some users or items more than the fitted model can explain.

    The model takes such crowding for variance in relevance, and its K̂ is then far too low.
    """
    if not (model.k and model.mean and model.user_variance and model.item_variance):
        return False
    a, c, log_rates = _matched(model.k, model.mean, model.user_variance, model.item_variance)
    one = _chance_of_nonzero(model.k, a, c, log_rates)
    sides = ((users, log.users, log.items, a, c), (items, log.items, log.users, c, a))
    for side, ids, others, own_shape, other_shape in sides:
        # Two cells of one id are both zero as often as one cell whose other shape is doubled.
        both = 2 * one - _chance_of_nonzero(model.k, 2 * other_shape, own_shape, log_rates)
        kept = ids * len(side.table) / side.table.distinct
        crowding = ratio(side.total(CELLS, OTHERS) * kept * others, side.cells**2 * (others - 1))
        if crowding * one * one > (1 + MOST_EXTRA_PAIRS) * both:
            return True
    return False


def chance_of_nonzero(relevance: Components) -> float:
    """1 − P₀, with K unrounded. P₀ = (E[(1 + q/b)⁻ᵃ])ᴷ, for an item's factor q ~ Gamma(c, d) and
    the users' shape a and rate b."""
    k, variances = raw_k(relevance, None), (relevance.user_variance, relevance.item_variance)
    return _chance_of_nonzero(k, *_matched(k, relevance.mean, *variances))


def _matched(k: float, mean: float, user: float, item: float) -> tuple[float, float, float]:
    """The two Gamma shapes, and the logarithm of the product of the rates."""
    a, c = mean * mean / k / user, mean * mean / k / item
    return a, c, math.log(a) + math.log(c) + math.log(k / mean)


def _chance_of_nonzero(k: float, a: float, c: float, log_rates: float) -> float:
    # In t = log(q · rate) the integrand is smooth and dies away, so the trapezoid rule is exact to
    # rounding. Importing scipy's quadrature would take longer than scanning a million rows.
    if c > 200:
        t = math.log(c) + np.linspace(-12, 12, 200) / math.sqrt(c)
    else:
        start = min(log_rates - math.log(max(a, 1)), 0) - 30
        t = np.arange(start, math.log(2 * c + 60), min(0.25, 0.5 / math.sqrt(c)))
    centred = t - math.log(c)
    log_density = c * (centred - np.expm1(centred))
    if c > 200:
        weights = np.exp(log_density) / np.exp(log_density).sum()
    else:
        weights = np.exp(log_density + c * math.log(c) - c - math.lgamma(c)) * (t[1] - t[0])
    one_factor = float((weights * -np.expm1(-a * np.logaddexp(0, t - log_rates))).sum())
    return -math.expm1(k * math.log1p(-min(one_factor, 1 - 1e-16)))
