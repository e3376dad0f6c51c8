"""Draws a log from the model, a block of users at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from streamppm.errors import InputError
from streamppm.memory import check_memory
from streamppm.predictive.popularity import Popularity
from streamppm.predictive.priors import NormalPrior, Priors
from streamppm.predictive.rounding import special
from streamppm_connectors.cells import LARGEST_VALUE
from streamppm_native.arrays import Floats, Ints
from streamppm_native.kernels import kernel

BLOCK_NUMBERS = 1 << 20  # the cells, and the factor entries, that a block holds at most
# The standard deviations of log activity and log popularity under long-tailed exposure.
USER_SPREAD, ITEM_SPREAD = 1.0, 1.5
LARGEST_COUNT = 1e18  # that can be read back


@dataclass(frozen=True, kw_only=True)
class Simulation:
    priors: Priors
    users: int
    items: int
    theta: float = 1.0
    long_tail: bool = False
    log_zeros: bool = True
    dispersion: float = 0.0  # d > 0 gives negative-binomial counts, of variance μ + d μ²
    clicks: bool = False  # a 1 for each count above 0, and no other row
    popularity: Popularity | None = None  # in place of `theta`
    steps: Sequence[float] = ()  # of a scale, to which values are rounded
    seed: int = 0

    @property
    def is_whole(self) -> bool:
        if self.steps:
            return all(step.is_integer() and abs(step) < LARGEST_COUNT for step in self.steps)
        return self.priors.gives_counts

    def blocks(self) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Users, items and values. Ids count from 1, and no pair repeats."""
        k = self.priors.k
        what = f"K = {k:,} for {self.items:,} items"
        check_memory(8 * (self.items + 1) * (k + 1), what, "Give a smaller -k or --shape")
        rng = np.random.default_rng(self.seed)
        item_factors = self.priors.item.draw(rng, (self.items, k))
        effects, first = self.priors.effects, 0
        item_effects = self._effects(effects[1], rng, self.items) if effects else np.empty(0)
        for size, user, item in self._exposed(rng):
            mean = dot_rows(self.priors.user.draw(rng, (size, k)), item_factors, user, item)
            if effects:
                mean += self._effects(effects[0], rng, size)[user] + item_effects[item]
            value = nearest_steps(self._values(rng, mean), np.array(self.steps))
            value = value.clip(max=1) if self.clicks else value
            logged = slice(None) if self.log_zeros and not self.clicks else value != 0
            yield user[logged] + first + 1, item[logged] + 1, value[logged]
            first += size

    def _effects(self, prior: NormalPrior, rng: np.random.Generator, ids: int) -> Floats:
        """A few busy ids could tilt a whole log. Under `popularity` they are neighbours, so steps
        of the golden ratio spread them evenly over the prior."""
        if not self.popularity:
            return prior.draw(rng, (ids,))
        levels = (rng.random() + np.arange(ids) * (math.sqrt(5) - 1) / 2) % 1
        return np.asarray(math.sqrt(prior.variance) * special().ndtri(levels.clip(min=1e-12)))

    def _exposed(self, rng: np.random.Generator) -> Iterator[tuple[int, Ints, Ints]]:
        if self.popularity:
            yield from self.popularity.draw(rng, BLOCK_NUMBERS // self.priors.k, BLOCK_NUMBERS)
            return
        weights = self._weights(rng)
        step = max(int(BLOCK_NUMBERS / max(self.priors.k, self.theta * self.items)), 1)
        for first in range(0, self.users, step):
            size = min(step, self.users - first)
            activity = np.exp(USER_SPREAD * self.long_tail * rng.standard_normal(size))
            yield size, *_exposed_cells(rng, activity, weights)

    def _values(self, rng: np.random.Generator, products: Floats) -> Floats:
        largest = LARGEST_COUNT if self.priors.gives_counts else LARGEST_VALUE
        with np.errstate(all="ignore"):
            if self.dispersion:
                products = products * rng.gamma(1 / self.dispersion, self.dispersion, len(products))
            values = self.priors.draw(np.nan_to_num(products, nan=math.inf), rng)
        if not (np.abs(values) <= largest).all():
            raise InputError(f"These priors give values beyond {largest:g}. Give smaller ones.")
        return values

    def _weights(self, rng: np.random.Generator) -> Floats:
        """Falling weights, scaled so that min(1, activity × weight) averages θ."""
        if not self.long_tail or self.theta == 1:
            return np.full(self.items, self.theta if self.theta < 1 else math.inf)
        weights = np.sort(np.exp(ITEM_SPREAD * rng.standard_normal(self.items)))
        below = np.concatenate([[0], np.cumsum(weights)])
        quantiles = [NormalDist().inv_cdf((step + 0.5) / 1000) for step in range(1000)]
        activity = np.exp(USER_SPREAD * np.array(quantiles))
        low, high = -60.0, 30.0
        for _ in range(50):
            middle = (low + high) / 2
            scale = math.exp(middle) * activity
            unsure = np.searchsorted(weights, 1 / scale)
            seen = (scale * below[unsure] + self.items - unsure).mean()
            low, high = (middle, high) if seen < self.theta * self.items else (low, middle)
        return np.asarray(weights[::-1] * math.exp(low))


def nearest_steps(values: Floats, steps: Floats) -> Floats:
    """As they are, if the scale has no steps."""
    return steps[np.digitize(values, (steps[1:] + steps[:-1]) / 2)] if len(steps) else values


@kernel
def _exposed_cells(
    rng: np.random.Generator, activity: Floats, popularity: Floats
) -> tuple[Ints, Ints]:
    """Skips from one exposed cell to the next, so the time follows the cells and not I × J.

    After Miller and Hagberg, "Efficient Generation of Networks with Given Expected Degrees".
    """
    users, items = [], []
    for user in range(len(activity)):
        item, bound = 0, min(1.0, activity[user] * popularity[0])
        while item < len(popularity):
            if bound < 1:
                item += int(min(rng.standard_exponential() / -math.log1p(-bound), 1e18))
                if item >= len(popularity):
                    break
            chance = min(1.0, activity[user] * popularity[item])
            if chance == bound or rng.random() * bound < chance:
                users.append(user)
                items.append(item)
            item, bound = item + 1, chance
    return np.array(users, np.int64), np.array(items, np.int64)


@kernel
def dot_rows(left: NDArray[np.float64], right: Floats, user: Ints, item: Ints) -> Floats:
    products = np.empty(len(user))
    for cell in range(len(user)):
        i, j = user[cell], item[cell]
        even = odd = 0.0  # two sums, so that an addition need not wait for the one before
        for factor in range(1, left.shape[1], 2):
            even += left[i, factor - 1] * right[j, factor - 1]
            odd += left[i, factor] * right[j, factor]
        products[cell] = even + odd + (left[i, -1] * right[j, -1] if left.shape[1] % 2 else 0.0)
    return products
